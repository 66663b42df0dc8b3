"""Embeddings, probabilities and prediction variances of many images, shared among the devices."""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from al_jax import parallel
from al_jax.augment import weak_view
from al_jax.config import Config
from al_jax.data.images import Images
from al_jax.models.network import Network, Variables

# Pixels that one device sees in one call, augmented views included.
CPU_PIXELS = 128 * 32 * 32
ACCELERATOR_PIXELS = 2048 * 32 * 32


def summed_variance(probabilities: jax.Array) -> jax.Array:
    """Eq. 3 of Buchert et al., summed over the classes as in Eq. 4: [K + 1, B, C] → [B]."""
    return jax.vmap(lambda views: jnp.var(views, axis=0, ddof=1).sum(), in_axes=1)(probabilities)


class Scorer:
    def __init__(self, network: Network, config: Config, devices: parallel.Devices) -> None:
        self._network, self._config, self._devices = network, config, devices
        self._compiled: dict[frozenset[str], Callable] = {}

    def score(
        self,
        variables: Variables,
        images: Images,
        needs: frozenset[str],
        seed: int = 0,
        on_batch: Callable[[int], object] = lambda done: None,
        full_batches: bool = False,
    ) -> dict[str, np.ndarray]:
        """Some of "embeddings", "probabilities" and "variances", or else "transfer" features.

        An image's augmentations follow from `seed` and its row alone. With `full_batches`, so does
        the rounding, at the cost of padding a few images to a whole batch.
        """
        devices = self._devices
        if needs not in self._compiled:
            function = functools.partial(self._score_batch, needs)
            self._compiled[needs] = devices.compile(function, (False, True, False, False))
        views = 1 + self._config.augmentations * ("variances" in needs)
        pixels = ACCELERATOR_PIXELS if parallel.on_accelerator() else CPU_PIXELS
        share = max(1, pixels // (views * images.shape[1] * images.shape[2]))
        if not full_batches:
            share = min(share, -(-len(images) // devices.count))
        size = share * devices.count

        def read(first: int) -> jax.Array:
            rows = np.minimum(np.arange(first, first + size), len(images) - 1)
            return devices.shard(rows, images.__getitem__)

        results: dict[str, np.ndarray] = {}

        def store(first: int, outputs: dict[str, jax.Array]) -> None:
            count = min(size, len(images) - first)
            for name, values in jax.device_get(outputs).items():
                if name not in results:
                    results[name] = np.empty((len(images), *values.shape[1:]), np.float32)
                results[name][first : first + count] = values[:count]
            on_batch(count)

        # One batch is read, and the one before it stored, while the devices work.
        with ThreadPoolExecutor(1) as reader:
            upcoming = reader.submit(read, 0)
            previous: Any = None
            for first in range(0, len(images), size):
                batch, upcoming = upcoming.result(), reader.submit(read, first + size)
                outputs = self._compiled[needs](variables, batch, np.int32(first), np.uint32(seed))
                if previous:
                    store(*previous)
                previous = first, outputs
            store(*previous)
        return results

    def _score_batch(
        self,
        needs: frozenset[str],
        variables: Variables,
        images: jax.Array,
        first: jax.Array,
        seed: jax.Array,
    ) -> dict[str, jax.Array]:
        devices, config = self._devices, self._config
        run: Any = functools.partial(self._network.apply, variables, train=False)
        if "transfer" in needs:
            return {"transfer": devices.gather(run(images, transfer=True)["features"])}

        views = images.astype(jnp.float32)[None]
        if "variances" in needs:
            keys = devices.keys(jax.random.key(seed), len(images), first)

            def augmented(number: jax.Array) -> jax.Array:
                own_keys = jax.vmap(jax.random.fold_in, (0, None))(keys, number)
                return jax.vmap(weak_view, (0, 0, None))(own_keys, images, config.augment)

            views = jnp.concatenate([views, jax.vmap(augmented)(jnp.arange(config.augmentations))])
        # The network sees one flat batch, which a CPU cuts into pieces that fit its cache.
        outputs = run(views.reshape(-1, *images.shape[1:]))
        outputs = jax.tree.map(lambda array: array.reshape(*views.shape[:2], -1), outputs)
        probabilities = jax.nn.softmax(outputs["logits"])
        found = {"embeddings": outputs["features"][0], "probabilities": probabilities[0]}
        if "variances" in needs:
            found["variances"] = summed_variance(probabilities)
        return devices.gather({name: found[name] for name in needs})
