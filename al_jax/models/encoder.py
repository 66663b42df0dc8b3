"""Embeds images with a pretrained network, decoding them on the way."""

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
from al_jax.config import Config
from al_jax.errors import UserError
from al_jax.models import build_network, check_network, weights
from al_jax.models.network import Variables
from al_jax.utils import lookup
from al_jax.utils.files import content_key

T = TypeVar("T")
ACCELERATOR_BATCH = 64


class Encoder:
    """The config's backbone, with its pretrained weights or with `variables`.

    Every batch has one shape, so an image's embedding does not depend on the others.
    """

    def __init__(self, config: Config, variables: Variables | None = None) -> None:
        self._config, self._given, self.side = config, variables, config.data.image_size or 224
        self._network = build_network(config, (), parallel.Devices(1))
        self._apply = jax.jit(functools.partial(self._network.apply, train=False))
        self._on_device: dict[Any, Variables] = {}
        self._starting = threading.Lock()

    @functools.cached_property
    def variables(self) -> Variables:
        shape = (self.side, self.side, 3)
        return self._given or check_network(self._config, self._network, shape)

    @functools.cached_property
    def key(self) -> str:
        """Changes with anything that changes an embedding."""
        config, file_hash = self._config, weights.digest(self.weights_file())
        parts = [lookup.content_name("model", config.model), file_hash, self.side]
        parts.append(jnp.dtype(self._network.dtype).name)
        if ":" in config.model and config.options:
            parts.append(config.options)
        return content_key(*parts)

    def weights_file(self) -> Path:
        """Downloads it if need be."""
        if not self._config.weights:
            raise UserError("Embedding needs a config with `weights`, such as --config=pretrained.")
        return weights.locate(self._config.weights)

    def map(
        self, decode: Callable[[T], np.ndarray | None], items: Sequence[T]
    ) -> Iterator[tuple[T, np.ndarray]]:
        """Each item with its embedding, in order. Those that decode to None are left out."""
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

    def _run(self, device: Any, batch: np.ndarray) -> np.ndarray:
        def embed() -> np.ndarray:
            # Accelerators multiply float32 at a lower precision unless told otherwise.
            exact = "highest" if self._network.dtype == jnp.float32 else None
            with jax.default_matmul_precision(exact):
                return np.asarray(self._apply(self._on_device[device], batch)["features"])

        with self._starting:  # One thread loads and compiles for all.
            if device not in self._on_device:
                self._on_device[device] = jax.device_put(self.variables, device)
                return embed()
        return embed()
