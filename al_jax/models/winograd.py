"""3×3 convolutions by Winograd's F(4×4, 3×3) (Lavin and Gray, 2016), for CPUs.

Each 4×4 tile of outputs takes 36 products a pair of channels in place of 144. A few images are
done at a time, so that their transformed tiles stay in a core's cache.
"""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

POINTS = np.array([0, 1, -1, 2, -2])
INPUT = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
KERNEL = np.vstack([POINTS[:, None] ** np.arange(3) / np.array([[4, -6, -6, 24, 24]]).T, [0, 0, 1]])
OUTPUT = np.vstack([POINTS[:, None] ** np.arange(4), [0, 0, 0, 1]]).T
KERNEL_2D = np.kron(KERNEL, KERNEL).astype(np.float32)
TILES = 256


def suits(x: jax.Array, kernel: jax.Array) -> bool:
    """With few channels or tiles, the transforms cost more than they save."""
    is_wide = len(kernel) == 3 and min(kernel.shape[2:]) >= 16 and x.dtype == jnp.float32
    return is_wide and min(x.shape[1:3]) >= 4 and _chunk(x) * _tile_count(x) >= 32


@jax.jit
def convolve(x: jax.Array, kernel: jax.Array) -> jax.Array:
    weights = _transformed(kernel)
    chunks = x.reshape(-1, _chunk(x), *x.shape[1:])
    y = lax.map(lambda part: _assembled(_tiles(part) @ weights, part.shape), chunks)
    return y.reshape(*x.shape[:3], -1)


@jax.jit
def gradients(x: jax.Array, kernel: jax.Array, gradient: jax.Array) -> tuple[jax.Array, jax.Array]:
    """By `x` and by `kernel`. Both come from one transform of the output's `gradient`."""
    weights = _transformed(kernel[::-1, ::-1].swapaxes(2, 3))

    def add(total: jax.Array, parts: Sequence[jax.Array]) -> tuple[jax.Array, jax.Array]:
        tiles = _tiles(parts[1])
        return total + _spread(parts[0]).mT @ tiles, _assembled(tiles @ weights, parts[0].shape)

    chunks = [array.reshape(-1, _chunk(x), *array.shape[1:]) for array in (x, gradient)]
    total, by_input = lax.scan(add, jnp.zeros((36, *kernel.shape[2:])), chunks)
    flipped = jnp.dot(KERNEL_2D.T, total.reshape(36, -1)).reshape(kernel.shape).swapaxes(0, 1)
    return by_input.reshape(x.shape), flipped[::-1, ::-1]


def _tile_count(x: jax.Array) -> int:
    return -(-x.shape[1] // 4) * -(-x.shape[2] // 4)


def _chunk(x: jax.Array) -> int:
    """Images at a time: enough tiles to repay reading the weights."""
    limit = max(1, TILES // _tile_count(x))
    return max(size for size in range(1, limit + 1) if len(x) % size == 0)


def _transformed(kernel: jax.Array) -> jax.Array:
    """[3, 3, C, K] → [36, C, K]. As in `_tiles`, the 36 run down first and then across."""
    return jnp.dot(KERNEL_2D, kernel.swapaxes(0, 1).reshape(9, -1)).reshape(36, *kernel.shape[2:])


def _mix(matrix: np.ndarray, parts: Sequence[jax.Array], axis: int = 0) -> jax.Array:
    """matrix @ parts as sums, which skip its zeros. The barrier keeps two passes from fusing."""
    rows = [[float(c) * part for c, part in zip(row, parts, strict=True) if c] for row in matrix]
    return lax.optimization_barrier(jnp.stack([functools.reduce(jnp.add, r) for r in rows], axis))


def _tiles(x: jax.Array) -> jax.Array:
    """[N, H, W, C] → [36, tiles, C], from overlapping 6×6 patches."""
    count, height, width, channels = x.shape
    down, across = -(-height // 4), -(-width // 4)
    x = jnp.pad(x, ((0, 0), (1, 3 + -height % 4), (1, 3 + -width % 4), (0, 0)))
    x = x.reshape(count, down + 1, 4, across + 1, 4, channels)
    x = _mix(INPUT, [x[:, i // 4 : i // 4 + down, i % 4] for i in range(6)])
    x = _mix(INPUT, [x[:, :, :, i // 4 : i // 4 + across, i % 4] for i in range(6)])
    return x.reshape(36, -1, channels)


def _assembled(products: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """[36, tiles, C] → [N, H, W, C]."""
    count, height, width, _ = shape
    down, across = -(-height // 4), -(-width // 4)
    y = _mix(OUTPUT, list(products.reshape(6, 6, count, down, across, -1)), axis=4)
    y = _mix(OUTPUT, list(y), axis=2)
    return y.reshape(count, 4 * down, 4 * across, -1)[:, :height, :width]


def _spread(x: jax.Array) -> jax.Array:
    """The transpose of `_assembled`."""
    count, height, width, channels = x.shape
    x = jnp.pad(x, ((0, 0), (0, -height % 4), (0, -width % 4), (0, 0)))
    x = x.reshape(count, -(-height // 4), 4, -1, 4, channels)
    x = _mix(OUTPUT.T, [x[:, :, i] for i in range(4)])
    return _mix(OUTPUT.T, [x[:, :, :, :, i] for i in range(4)]).reshape(36, -1, channels)
