"""RandAugment (Cubuk et al., 2020) and Cutout, with ActiveMatch's magnitudes.

Under vmap a switch would run all 14 operations on every image. Each operation is instead a choice
of parameters for three shared stages: one affine warp, one look-up table and one blend.
"""

import jax
import jax.numpy as jnp

from al_jax.augment import indexing
from al_jax.augment.colour import blend, grey
from al_jax.augment.geometry import weak_view
from al_jax.config import Augment

OPERATIONS = (
    "identity",
    *("rotate", "shear_x", "shear_y", "translate_x", "translate_y"),
    *("autocontrast", "equalize", "posterize", "solarize"),
    *("brightness", "color", "contrast", "sharpness"),
)
CUTOUT_GREY = 127.0


def strong_view(key: jax.Array, image: jax.Array, settings: Augment) -> jax.Array:
    weak_key, own_key = jax.random.split(key)
    centre, *choices = jax.random.uniform(own_key, (1 + settings.operations, 4))
    image = jnp.round(weak_view(weak_key, image, settings)).astype(jnp.uint8)
    for which, applied, strength, direction in choices:
        operation = jnp.where(applied < 0.5, (which * len(OPERATIONS)).astype(jnp.int32), 0)
        magnitude = 1 + jnp.floor(9 * strength)
        image = apply_operation(image, operation, magnitude, jnp.where(direction < 0.5, -1, 1))
    return _cutout(image.astype(jnp.float32), centre, settings.cutout)


def apply_operation(
    image: jax.Array, operation: jax.Array, magnitude: jax.Array, sign: jax.Array
) -> jax.Array:
    """Applies OPERATIONS[operation] to a uint8 image as Pillow would. Magnitudes run to 10."""
    chosen = {name: operation == index for index, name in enumerate(OPERATIONS)}
    table = _table(image, chosen, magnitude)
    mapped = indexing.look_up(table, _warp(image, chosen, sign * magnitude))
    base, factor = _blend_towards(image.astype(jnp.float32), chosen, magnitude)
    return blend(base, mapped.astype(jnp.float32), factor).astype(jnp.uint8)


def _warp(image: jax.Array, chosen: dict[str, jax.Array], amount: jax.Array) -> jax.Array:
    height, width, _ = image.shape
    angle = chosen["rotate"] * jnp.deg2rad(3 * amount)
    y, x = jnp.arange(height)[:, None] + 0.5, jnp.arange(width) + 0.5
    across, down = x - width / 2, y - height / 2
    columns = jnp.cos(angle) * across - jnp.sin(angle) * down + width / 2
    rows = jnp.sin(angle) * across + jnp.cos(angle) * down + height / 2
    step = 0.03 * amount
    columns += chosen["shear_x"] * step * y + chosen["translate_x"] * jnp.trunc(step * width)
    rows += chosen["shear_y"] * step * x + chosen["translate_y"] * jnp.trunc(step * height)
    rows, columns = jnp.floor(rows).astype(jnp.int32), jnp.floor(columns).astype(jnp.int32)
    return indexing.nearest_pixels(image, rows, columns)


def _table(image: jax.Array, chosen: dict[str, jax.Array], magnitude: jax.Array) -> jax.Array:
    """The new value of each of the 256 levels, per channel: [C, 256]."""
    levels = jnp.arange(256)
    counts = indexing.histogram(image)
    darkest = jnp.where(counts > 0, levels, 255).min(axis=1, keepdims=True)
    brightest = jnp.where(counts > 0, levels, 0).max(axis=1, keepdims=True)

    span = brightest - darkest
    stretched = jnp.where(span > 0, (levels - darkest) * 255 // jnp.maximum(span, 1), levels)
    per_level = jnp.where(levels < brightest, counts, 0).sum(axis=1, keepdims=True) // 255
    below = jnp.cumsum(counts, axis=1) - counts
    flattened = (below + per_level // 2) // jnp.maximum(per_level, 1)
    whole = magnitude.astype(jnp.int32)
    dropped_bits = 4 - 4 * whole // 10

    table = levels
    for name, candidate in {
        "autocontrast": stretched,
        "equalize": jnp.where(per_level > 0, flattened, levels),
        "posterize": levels >> dropped_bits << dropped_bits,
        "solarize": jnp.where(levels < 256 - 256 * whole // 10, levels, 255 - levels),
    }.items():
        table = jnp.where(chosen[name], candidate, table)
    return jnp.clip(table, 0, 255).astype(jnp.uint8)


def _blend_towards(
    image: jax.Array, chosen: dict[str, jax.Array], magnitude: jax.Array
) -> tuple[jax.Array, jax.Array]:
    luma = jnp.round(grey(image))
    base, factor = jnp.zeros_like(image), jnp.float32(1)
    for name, candidate in {
        "brightness": jnp.float32(0),
        "color": luma,
        "contrast": jnp.round(luma.mean()),
        "sharpness": _smooth(image),
    }.items():
        base = jnp.where(chosen[name], candidate, base)
        factor = jnp.where(chosen[name], 0.05 + 0.09 * magnitude, factor)
    return base, factor


def _smooth(image: jax.Array) -> jax.Array:
    """Pillow's SMOOTH filter, which leaves the border as it is."""
    rows = image[:-2] + image[1:-1] + image[2:]
    total = rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:] + 4 * image[1:-1, 1:-1]
    change = jnp.round(total / 13) - image[1:-1, 1:-1]
    return image + jnp.pad(change, ((1, 1), (1, 1), (0, 0)))


def _cutout(image: jax.Array, centre: jax.Array, fraction: float) -> jax.Array:
    def covered(size: int, draw: jax.Array) -> jax.Array:
        return jnp.abs(jnp.arange(size) + 0.5 - draw * size) < fraction * size / 2

    square = covered(image.shape[0], centre[0])[:, None] & covered(image.shape[1], centre[1])
    return jnp.where(square[..., None], CUTOUT_GREY, image)
