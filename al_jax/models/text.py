"""Embeds texts with SigLIP 2, for class names and for search by words."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from flax import traverse_util

from al_jax.errors import UserError
from al_jax.models import siglip, weights
from al_jax.utils.cache import cache_folder, read_arrays
from al_jax.utils.files import content_key, write_arrays
from al_jax.utils.vectors import unit_rows

TOKENIZER = "tokenizer.model"
# The prompt of the model's own documentation. It was trained on lower case.
PROMPT = "this is a photo of {}."
BATCH, PADDING = 4, 0


class TextEncoder:
    """Each text's embedding is cached, so the tower is loaded only for a new one."""

    def __init__(self, name: str) -> None:
        self._name = name

    def logits(self, images: np.ndarray, texts: Sequence[str]) -> np.ndarray:
        """[N, T]: how well each text fits each of the image tower's embeddings."""
        scale = np.exp(weights.read(self._name)["logit_scale"].item())
        return float(scale) * unit_rows(images.astype(np.float32)) @ self.embed(texts).T

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """[T, D] unit vectors, in the space of the image tower."""
        prompts = [PROMPT.format(text.replace("_", " ").lower()) for text in texts]
        folder, model = cache_folder("texts"), weights.content_name(self._name)
        paths = {prompt: folder / f"{content_key(model, prompt)}.npz" for prompt in prompts}
        known = {prompt: read_arrays(path) for prompt, path in paths.items()}
        vectors = {prompt: arrays["vector"] for prompt, arrays in known.items() if arrays}
        missing = [prompt for prompt in paths if prompt not in vectors]
        for first in range(0, len(missing), BATCH):
            batch = missing[first : first + BATCH]
            for prompt, vector in zip(batch, self.encode(batch), strict=True):
                vectors[prompt] = vector
                write_arrays(paths[prompt], {"vector": vector})
        return unit_rows(np.stack([vectors[prompt] for prompt in prompts]))

    def encode(self, prompts: Sequence[str]) -> np.ndarray:
        """The tower's output for up to BATCH texts, as they are."""
        tokenizer, stored, tower = self._parts
        length = len(stored["text_model.embeddings.position_embedding.weight"])
        # One shape compiles once.
        ids = np.full((BATCH, length), PADDING)
        for row, prompt in enumerate(prompts):
            kept = [*tokenizer.encode(prompt)[: length - 1], tokenizer.eos_id()]
            ids[row, : len(kept)] = kept
        tokens = stored.rows("text_model.embeddings.token_embedding.weight", ids)
        with jax.default_matmul_precision("highest"):
            return np.asarray(tower(tokens))[: len(prompts)]

    @functools.cached_property
    def _parts(self) -> tuple[Any, weights.Stored, Any]:
        from sentencepiece import SentencePieceProcessor

        stored = weights.read(self._name)
        try:
            flat = siglip.text_from_transformers(stored)
        except KeyError as error:
            raise UserError(f"{self._name} must hold a SigLIP 2, but lacks {error}.") from None
        tokenizer = SentencePieceProcessor(str(weights.locate(self._name, TOKENIZER)))
        params = jax.device_put(traverse_util.unflatten_dict(flat, sep="."))
        tower = siglip.TextTower(depth=sum(name.startswith("block") for name in params))
        return tokenizer, stored, functools.partial(jax.jit(tower.apply), {"params": params})
