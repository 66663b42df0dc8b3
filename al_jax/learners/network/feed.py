"""Gets the unlabelled batches to the train step, from the device or from a memory map."""

import math
from concurrent.futures import Future, ThreadPoolExecutor

import jax
import numpy as np

from al_jax import parallel
from al_jax.data.images import Images
from al_jax.learners.network.shuffle import batch_rows

BLOCK_BYTES = 64 * 2**20


class ResidentFeed:
    """Every device holds the whole pool."""

    sharded = False

    def __init__(self, pool: Images, devices: parallel.Devices) -> None:
        self._devices = devices
        self._images = devices.replicate(pool[:])

    def fetch(self, step: int) -> tuple[jax.Array, float]:
        """An array for `unpack`, and for how many steps from `step` it serves."""
        return self._images, math.inf

    def unpack(self, fetched: jax.Array, step: jax.Array, rows: jax.Array) -> jax.Array:
        """This device's share of the global batch `rows`, inside the compiled step."""
        return fetched[self._devices.own(rows)]


class StreamedFeed:
    """A thread reads the next block of batches while the devices train on the current one."""

    sharded = True

    def __init__(self, pool: Images, devices: parallel.Devices, seed: np.uint32, size: int):
        self._pool, self._devices, self._seed, self._size = pool, devices, seed, size
        batch_bytes = max(1, size // devices.count) * math.prod(pool.shape[1:])
        self._steps = int(np.clip(BLOCK_BYTES // batch_bytes, 1, 32))
        self._reader = ThreadPoolExecutor(1)
        self._blocks: dict[int, Future[jax.Array]] = {}

    def fetch(self, step: int) -> tuple[jax.Array, float]:
        block, offset = divmod(step, self._steps)
        self._blocks = {
            number: self._blocks.get(number) or self._reader.submit(self._read, number)
            for number in (block, block + 1)
        }
        return self._blocks[block].result(), self._steps - offset

    def unpack(self, fetched: jax.Array, step: jax.Array, rows: jax.Array) -> jax.Array:
        return fetched[step % self._steps]

    def _read(self, block: int) -> jax.Array:
        steps = np.arange(block * self._steps, (block + 1) * self._steps, dtype=np.uint32)
        rows = batch_rows(self._seed, steps, self._size, np.uint32(len(self._pool)))
        return self._devices.shard(rows, self._pool.__getitem__)


Feed = ResidentFeed | StreamedFeed


def open_feed(pool: Images, devices: parallel.Devices, seed: np.uint32, size: int) -> Feed:
    (too_large,) = parallel.host_max(math.prod(pool.shape) > parallel.resident_bytes())
    return StreamedFeed(pool, devices, seed, size) if too_large else ResidentFeed(pool, devices)
