"""Turns the values that a file stores into a picture: upright, and grey or RGB."""

import numpy as np


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    down = -1 if orientation in (3, 4, 7, 8) else 1
    across = -1 if orientation in (2, 3, 6, 7) else 1
    return pixels[::down, ::across]


def without_gaps(pixels: np.ndarray, is_gap: np.ndarray) -> np.ndarray:
    """Places with no data take the darkest real value, and so leave the intensity scale alone."""
    if is_gap.all():
        raise ValueError("all of its pixels are marked as having no data")
    return np.where(is_gap, pixels[~is_gap].min(), pixels) if is_gap.any() else pixels


def as_colours(channels: np.ndarray) -> np.ndarray:
    """[H, W, 1 or 3] from any number of channels, all of which stay visible."""
    count = channels.shape[2]
    if count == 2:
        # Magenta and green, as microscopists show two. No constant blue then widens the scale.
        return channels[..., [0, 1, 0]]
    if count <= 3:
        return channels
    thirds = [part.mean(axis=2, dtype=np.float32) for part in np.array_split(channels, 3, axis=2)]
    return np.dstack(thirds).astype(channels.dtype)
