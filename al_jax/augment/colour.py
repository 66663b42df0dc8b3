"""Colour arithmetic on one float image [H, W, C] with values from 0 to 255."""

import jax
import jax.numpy as jnp


def grey(image: jax.Array) -> jax.Array:
    """ITU-R 601 luma, as [H, W, 1]."""
    if image.shape[-1] == 1:
        return image
    return 0.299 * image[..., :1] + 0.587 * image[..., 1:2] + 0.114 * image[..., 2:]


def blend(base: jax.Array | float, image: jax.Array, factor: jax.Array) -> jax.Array:
    """Gives `base` at factor 0 and `image` at factor 1."""
    return jnp.clip(base + factor * (image - base), 0, 255)


def shift_hue(image: jax.Array, turns: jax.Array) -> jax.Array:
    if image.shape[-1] == 1:
        return image
    red, green, blue = image[..., :1], image[..., 1:2], image[..., 2:]
    value = jnp.maximum(jnp.maximum(red, green), blue)
    chroma = value - jnp.minimum(jnp.minimum(red, green), blue)
    unit = 1 / jnp.maximum(chroma, 1e-6)
    sextant = jnp.where(
        value == red,
        (green - blue) * unit,
        jnp.where(value == green, 2 + (blue - red) * unit, 4 + (red - green) * unit),
    )
    phase = sextant + 6 * turns + jnp.array([5.0, 3.0, 1.0])
    phase -= 6 * jnp.floor(phase / 6)
    return value - chroma * jnp.clip(jnp.minimum(phase, 4 - phase), 0, 1)
