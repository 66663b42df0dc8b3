"""Flips, shifts and affine warps."""

import jax
import jax.numpy as jnp

from al_jax.augment import indexing
from al_jax.config import Augment


def weak_view(key: jax.Array, image: jax.Array, settings: Augment) -> jax.Array:
    """The papers' flip and reflect-padded crop; a smooth warp if rotation or zoom is on."""
    flip, *draws = jax.random.uniform(key, (5,))
    mirrored = (flip < 0.5) & settings.flip
    if settings.rotate or settings.zoom:
        return _warp(jnp.where(mirrored, image[:, ::-1], image), draws, settings)
    rows = _shifted_positions(image.shape[0], draws[0], settings.shift)
    columns = _shifted_positions(image.shape[1], draws[1], settings.shift)
    columns = jnp.where(mirrored, columns[::-1], columns)
    return indexing.crop(image, rows, columns).astype(jnp.float32)


def _shifted_positions(size: int, draw: jax.Array, shift: float) -> jax.Array:
    padding = min(round(size * shift), size - 1)
    positions = jnp.arange(size) + (draw * (2 * padding + 1)).astype(jnp.int32) - padding
    return size - 1 - jnp.abs(size - 1 - jnp.abs(positions))


def _warp(image: jax.Array, draws: list[jax.Array], settings: Augment) -> jax.Array:
    height, width, _ = image.shape
    down, right, turn, zoom = (2 * draw - 1 for draw in draws)
    angle, scale = jnp.deg2rad(turn * settings.rotate), 1 + zoom * settings.zoom
    cos, sin = scale * jnp.cos(angle), scale * jnp.sin(angle)
    y = jnp.arange(height)[:, None] - (height - 1) / 2
    x = jnp.arange(width) - (width - 1) / 2
    rows = cos * y + sin * x + (height - 1) / 2 + down * settings.shift * height
    columns = cos * x - sin * y + (width - 1) / 2 + right * settings.shift * width
    return indexing.interpolated_pixels(image, rows, columns)
