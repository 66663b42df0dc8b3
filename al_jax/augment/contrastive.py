"""SimCLR's views (Chen et al., 2020): resized crop, flip, colour jitter, grey and blur."""

import math

import jax
import jax.numpy as jnp

from al_jax.augment.colour import blend, grey, shift_hue
from al_jax.augment.indexing import bilinear_weights
from al_jax.config import Views

CROP_ATTEMPTS = 10
JITTER_CHANCE = 0.8
GREY_CHANCE = 0.2


def contrastive_view(key: jax.Array, image: jax.Array, settings: Views, flip: bool) -> jax.Array:
    draws = jax.random.uniform(key, (11 + 2 * CROP_ATTEMPTS,))
    top, left, mirrored, jittered, greyed, blurred, sigma = draws[:7]
    height, width, _ = image.shape

    tall, wide = _crop_sides(draws[11:].reshape(2, -1), settings.min_area)
    sigma = jnp.where(blurred < settings.blur, 0.1 + 1.9 * sigma, 1e-3)
    rows = _resampler(height, top * (1 - tall), tall)
    columns = _resampler(width, left * (1 - wide), wide)
    columns = jnp.where((mirrored < 0.5) & flip, columns[::-1], columns)
    view = _apply(rows, columns, image.astype(jnp.float32))

    amounts = (2 * draws[7:11] - 1) * settings.jitter * (jittered < JITTER_CHANCE)
    view = blend(0.0, view, 1 + 0.8 * amounts[0])
    view = blend(grey(view).mean(), view, 1 + 0.8 * amounts[1])
    view = blend(grey(view), view, 1 + 0.8 * amounts[2])
    view = shift_hue(view, 0.2 * amounts[3])
    view = jnp.where(greyed < GREY_CHANCE, grey(view), view)
    return _apply(_blur(height, sigma), _blur(width, sigma), view) if settings.blur else view


def _crop_sides(draws: jax.Array, min_area: float) -> tuple[jax.Array, jax.Array]:
    """The first proposed crop that fits, or else the whole image, as fractions of the sides."""
    area = min_area + (1 - min_area) * draws[0]
    aspect = jnp.exp(math.log(4 / 3) * (2 * draws[1] - 1))
    sides = jnp.sqrt(jnp.stack([area / aspect, area * aspect]))
    fits = (sides <= 1).all(axis=0)
    tall, wide = jnp.where(fits.any(), sides[:, fits.argmax()], 1)
    return tall, wide


def _resampler(size: int, start: jax.Array, fraction: jax.Array) -> jax.Array:
    """The matrix that stretches a part of one axis to its full length, bilinearly."""
    return bilinear_weights(start * size + (jnp.arange(size) + 0.5) * fraction - 0.5, size)


def _blur(size: int, sigma: jax.Array) -> jax.Array:
    """The matrix of a Gaussian blur whose kernel spans a tenth of the axis."""
    offsets = jnp.arange(size)[:, None] - jnp.arange(size)
    near = jnp.abs(offsets) <= max(1, size // 20)
    weights = jnp.where(near, jnp.exp(-0.5 * (offsets / sigma) ** 2), 0)
    return weights / weights.sum(axis=1, keepdims=True)


def _apply(rows: jax.Array, columns: jax.Array, image: jax.Array) -> jax.Array:
    return jnp.einsum("yi,xj,ijc->yxc", rows, columns, image)
