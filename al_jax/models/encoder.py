"""Embeds images with a pretrained network, decoding them on the way."""

import dataclasses
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from al_jax import parallel
from al_jax.config import Config, Data
from al_jax.errors import UserError
from al_jax.models import build_network, check_network, dinov2, patches, weights
from al_jax.models.network import Variables
from al_jax.utils import lookup
from al_jax.utils.files import content_key

T = TypeVar("T")
ACCELERATOR_BATCH = 64
TOWER_SIDE = 224


class Encoder:
    """The config's backbone, with its pretrained weights or with `variables`.

    Every batch has one shape, so an image's embedding does not depend on the others.
    """

    def __init__(self, config: Config, variables: Variables | None = None) -> None:
        self._config, self._given, self.side = config, variables, config.data.image_size or 224
        self._network = build_network(config, (), parallel.Devices(1))
        backbone = self._network.make_backbone()
        # The type of what `map` gives, or None for a bare embedding.
        self.record_type: np.dtype | None = None
        if config.graph.views and isinstance(backbone, dinov2.DINOv2):
            self.record_type = patches.record_type(backbone.width, (self.side // dinov2.PATCH) ** 2)
        self._apply = jax.jit(self._outputs)
        self._on_device: dict[Any, Variables] = {}
        self._starting = threading.Lock()

    @functools.cached_property
    def variables(self) -> Variables:
        shape = (self.side, self.side, 3)
        return self._given or check_network(self._config, self._network, shape)

    @functools.cached_property
    def key(self) -> str:
        """Changes with anything that changes an embedding."""
        config = self._config
        release = weights.RELEASES.get(config.weights)
        file_hash = release.sha256 if release else weights.digest(self.weights_file())
        parts = [lookup.content_name("model", config.model), file_hash, self.side]
        parts.append(jnp.dtype(self._network.dtype).name)
        if ":" in config.model and config.options:
            parts.append(config.options)
        if self.record_type:
            parts.append(f"views {patches.VERSION}")
        return content_key(*parts)

    def weights_file(self) -> Path:
        """Downloads it if need be."""
        if not self._config.weights:
            raise UserError("Embedding needs a config with `weights`, such as --config=pretrained.")
        return weights.locate(self._config.weights)

    def map(
        self, decode: Callable[[T], np.ndarray | None], items: Sequence[T]
    ) -> Iterator[tuple[T, np.ndarray]]:
        """Each item with its embedding or record, in order, but for those that decode to None."""
        # A CPU is quickest with each core on an image of its own, which stays in its cache.
        size = ACCELERATOR_BATCH if parallel.on_accelerator() else 1
        devices = jax.local_devices() if parallel.on_accelerator() else jax.local_devices()[:1]

        def work(number: int) -> list[tuple[T, np.ndarray]]:
            decoded = [(item, decode(item)) for item in items[number * size : (number + 1) * size]]
            kept = [(item, image) for item, image in decoded if image is not None]
            if not kept:
                return []
            batch = np.stack([kept[row % len(kept)][1] for row in range(size)])
            outputs = self._run(devices[number % len(devices)], batch)
            return [(item, output) for (item, _), output in zip(kept, outputs, strict=False)]

        batches = range(-(-len(items) // size))
        with ThreadPoolExecutor(parallel.cores()) as pool:
            for first in batches[::1024]:
                for results in pool.map(work, batches[first : first + 1024]):
                    yield from results

    def _outputs(self, variables: Variables, images: jax.Array) -> dict[str, jax.Array]:
        outputs, sown = self._network.apply(variables, images, False, mutable=["intermediates"])
        fields = {"embedding": outputs["features"]}
        if self.record_type:
            (middle,) = sown["intermediates"]["backbone"]["middle"]
            # The summary ranks patches, which rounding would reorder.
            with jax.default_matmul_precision("highest"):
                fields |= jax.vmap(patches.summarise)(middle)
        return fields

    def _run(self, device: Any, batch: np.ndarray) -> np.ndarray:
        def embed() -> np.ndarray:
            # Accelerators multiply float32 at a lower precision unless told otherwise.
            exact = "highest" if self._network.dtype == jnp.float32 else None
            with jax.default_matmul_precision(exact):
                fields = jax.device_get(self._apply(self._on_device[device], batch))
            if not self.record_type:
                return fields["embedding"]
            records = np.empty(len(batch), self.record_type)
            for name, values in fields.items():
                records[name] = values
            return records

        with self._starting:  # One thread loads and compiles for all.
            if device not in self._on_device:
                self._on_device[device] = jax.device_put(self.variables, device)
                return embed()
        return embed()


def image_tower(config: Config, variables: Variables | None = None) -> Encoder:
    """The encoder whose embeddings can be compared with texts."""
    text, pixels = config.text, Data(image_size=TOWER_SIDE)
    tower = dataclasses.replace(config, model=text.model, weights=text.weights, data=pixels)
    return Encoder(tower, variables)
