"""Look-ups and counts over pixels: by index, or on a TPU by products with one-hot matrices.

A TPU gathers and scatters one element at a time, and multiplies matrices very quickly. Both forms
give the same values, since bfloat16 holds every whole number up to 256.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.ndimage import map_coordinates

# A warp's products grow with the fourth power of the side, and past this one gathers cost less.
LARGEST_SIDE_FOR_PRODUCTS = 64


def crop(image: jax.Array, rows: jax.Array, columns: jax.Array) -> jax.Array:
    """The uint8 pixels [H, W, C] where the `rows` [H] cross the `columns` [W]."""

    def by_products() -> jax.Array:
        height, width, _ = image.shape
        picked = jnp.einsum("yi,ijc->yjc", _one_hot(rows, height), image.astype(jnp.bfloat16))
        return jnp.einsum("xj,yjc->yxc", _one_hot(columns, width), picked).astype(image.dtype)

    return _either(lambda: _gather(image, rows[:, None], columns), by_products)


def nearest_pixels(image: jax.Array, rows: jax.Array, columns: jax.Array) -> jax.Array:
    """The uint8 pixels at integer `rows` and `columns` [H, W]. Any outside the image is 0."""
    height, width, _ = image.shape

    def by_index() -> jax.Array:
        inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        return jnp.where(inside[..., None], _gather(image, rows, columns), 0)

    def by_products() -> jax.Array:
        weights = _one_hot(rows, height), _one_hot(columns, width)
        return _weighted_pixels(image, *weights).astype(image.dtype)

    return _either(by_index, by_products) if _is_small(image) else by_index()


def interpolated_pixels(image: jax.Array, rows: jax.Array, columns: jax.Array) -> jax.Array:
    """Bilinear float32 samples at `rows` and `columns` [H, W]. The border goes on outside."""
    height, width, _ = image.shape

    def by_index() -> jax.Array:
        def sample(channel: jax.Array) -> jax.Array:
            return map_coordinates(channel, [rows, columns], order=1, mode="nearest")

        return jax.vmap(sample, in_axes=2, out_axes=2)(image.astype(jnp.float32))

    def by_products() -> jax.Array:
        weights = bilinear_weights(rows, height), bilinear_weights(columns, width)
        return _weighted_pixels(image, *weights)

    return _either(by_index, by_products) if _is_small(image) else by_index()


def bilinear_weights(positions: jax.Array, size: int) -> jax.Array:
    """How much each of `size` pixels adds to a sample at each position: [..., size]."""
    distances = jnp.clip(positions, 0, size - 1)[..., None] - jnp.arange(size)
    return jnp.maximum(1 - jnp.abs(distances), 0)


def histogram(image: jax.Array) -> jax.Array:
    """How often each level occurs in each channel of a uint8 image: int32 [C, 256]."""
    channels = image.reshape(-1, image.shape[-1]).T.astype(jnp.int32)

    def by_index() -> jax.Array:
        return jax.vmap(lambda values: jnp.bincount(values, length=256))(channels)

    def by_products() -> jax.Array:
        high, low = _hex_digits(channels)
        counts = jnp.einsum("cph,cpl->chl", high, low, preferred_element_type=jnp.float32)
        return counts.reshape(-1, 256).astype(jnp.int32)

    return _either(by_index, by_products)


def look_up(table: jax.Array, image: jax.Array) -> jax.Array:
    """A uint8 image with each level replaced by its entry in the uint8 `table` [C, 256]."""
    levels = image.astype(jnp.int32)

    def by_index() -> jax.Array:
        return jnp.take(table.ravel(), levels + 256 * jnp.arange(len(table)), mode="clip")

    def by_products() -> jax.Array:
        high, low = _hex_digits(levels)
        squares = table.reshape(-1, 16, 16).astype(jnp.bfloat16)
        return jnp.sum(jnp.einsum("yxch,chl->yxcl", high, squares) * low, -1).astype(table.dtype)

    return _either(by_index, by_products)


def _either(by_index: Callable[[], jax.Array], by_products: Callable[[], jax.Array]) -> jax.Array:
    return lax.platform_dependent(tpu=by_products, default=by_index)


def _is_small(image: jax.Array) -> bool:
    return max(image.shape[:2]) <= LARGEST_SIDE_FOR_PRODUCTS


def _gather(image: jax.Array, rows: jax.Array, columns: jax.Array) -> jax.Array:
    """One flat gather, which compiles to faster code than indexing two axes."""
    height, width, channels = image.shape
    flat = image.reshape(height * width, channels)
    return jnp.take(flat, rows * width + columns, axis=0, mode="clip")


def _weighted_pixels(image: jax.Array, by_row: jax.Array, by_column: jax.Array) -> jax.Array:
    pixels = image.astype(by_row.dtype)
    lines = jnp.einsum("yxi,ijc->yxjc", by_row, pixels, precision=lax.Precision.HIGHEST)
    return jnp.sum(lines * by_column[..., None], axis=2)


def _one_hot(indices: jax.Array, size: int) -> jax.Array:
    return jax.nn.one_hot(indices, size, dtype=jnp.bfloat16)


def _hex_digits(levels: jax.Array) -> tuple[jax.Array, jax.Array]:
    """A level as two one-hot vectors of 16, which take an eighth of the room of one of 256."""
    return _one_hot(levels >> 4, 16), _one_hot(levels & 15, 16)
