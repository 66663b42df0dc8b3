"""`--embeddings`: a user's own encoder, as one more view of the images."""

import logging
import os
from pathlib import Path

import numpy as np

from al_jax.data import arrays
from al_jax.data.catalogue import Catalogue
from al_jax.errors import UserError
from al_jax.project.sheets.matching import Names, NotFound
from al_jax.project.sheets.sheet import listed
from al_jax.utils.cache import DAMAGE

log = logging.getLogger(__name__)
LAYOUT = "an .npz with `ids` [N] and `embeddings` [N, D]"


def read(name: str | os.PathLike, items: Catalogue) -> dict[str, np.ndarray]:
    """A vector for the id of each of the `items`. The file's ids may be longer or shorter."""
    ids, vectors = _arrays(Path(name).expanduser())
    names, by_id, strangers = Names(items), {}, []
    for typed, vector in zip(ids.astype(str).tolist(), vectors, strict=True):
        try:
            id = names.find(typed)
        except NotFound as error:
            strangers.append(str(error))
            continue
        if id in by_id:
            raise UserError(f"{name} has two embeddings for {id}.")
        by_id[id] = vector
    if missing := [id for id in items.ids.astype(str).tolist() if id not in by_id]:
        hint = f"\nOf its own ids, {strangers[0]}" if strangers else ""
        raise UserError(
            f"{name} has no embedding for {len(missing)} image(s):{listed(missing)}{hint}"
        )
    if strangers:
        log.warning("Not used from %s: %d embedding(s).%s", name, len(strangers), listed(strangers))
    return by_id


def _arrays(path: Path) -> tuple[np.ndarray, np.ndarray]:
    try:
        with np.load(path) as file:
            # The second names are those that `al_jax embed` writes.
            prefix = "" if "embeddings" in file else "train_"
            ids, vectors = file[f"{prefix}ids"], file[f"{prefix}embeddings"].astype(np.float32)
    except DAMAGE as error:
        raise UserError(f"The embeddings {path} must be {LAYOUT}: {error}") from error
    if vectors.ndim != 2 or not vectors.size or ids.shape != vectors.shape[:1]:
        raise UserError(f"{path} must be {LAYOUT}, not {ids.shape} and {vectors.shape}.")
    arrays.check_embedding_length(str(path), vectors.shape[1])
    if len(faulty := ids[~np.isfinite(vectors).all(axis=1)]):
        raise UserError(f"In {path}, the embedding of {faulty[0]} has NaN or infinite values.")
    return ids, vectors
