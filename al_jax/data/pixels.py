"""Brings images of any size, mode and depth to one dataset-wide uint8 format."""

import io
import warnings
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from al_jax.data.source import Raw

FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF", "PPM", "AVIF", "JPEG2000")
MAX_PIXELS = 500_000_000
# Images are shrunk to this side unless `data.image_size` says otherwise.
LARGEST_DEFAULT_SIDE = 224
# What Pillow raises for a file that it cannot decode.
UNREADABLE = (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError)


class PixelFormat(NamedTuple):
    side: int
    channels: int
    # The values that become 0 and 255 in images that are not 8-bit. One scale serves them all,
    # so that brightness differences between images survive.
    black: float
    white: float


def describe(raw: Raw) -> tuple[float, ...]:
    """An image's longer side, whether it has colour channels, and its range if not 8-bit."""
    image = raw if isinstance(raw, np.ndarray) else _open(raw)
    if isinstance(image, Image.Image):
        with image:
            if not _is_deep(image):
                return max(image.size), image.mode not in ("1", "L", "LA"), np.inf, -np.inf
            image = np.asarray(image)
    extremes = (np.inf, -np.inf) if image.dtype == np.uint8 else (image.min(), image.max())
    if image.dtype != np.uint8 and not np.isfinite(extremes).all():
        raise ValueError("it has NaN or infinite pixels")
    return max(image.shape[:2]), image.ndim == 3 and image.shape[2] > 1, *extremes


def common_format(descriptions: np.ndarray, side: int | None) -> PixelFormat:
    """The format for a dataset, from a row of `describe` for each of its training images."""
    sides, colour, lows, highs = descriptions.T
    side = side or min(int(np.median(sides)), LARGEST_DEFAULT_SIDE)
    black, white = (lows.min(), highs.max()) if np.isfinite(lows).any() else (0, 65535)
    return PixelFormat(side, 3 if colour.any() else 1, float(black), float(white))


def decode(raw: Raw, target: PixelFormat) -> np.ndarray:
    """uint8 [side, side, channels], upright, with the whole field squeezed in."""
    size = (target.side, target.side)
    if isinstance(raw, np.ndarray):
        pixels = np.atleast_3d(_eight_bit(raw, target))
        if pixels.shape == (*size, target.channels):
            return pixels
        image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    else:
        with _open(raw) as opened:
            # JPEGs decode much faster at a fraction of their size.
            opened.draft(None, (2 * target.side, 2 * target.side))
            image = ImageOps.exif_transpose(opened)
        if _is_deep(image):
            image = Image.fromarray(_eight_bit(np.asarray(image), target))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("RGB" if target.channels == 3 else "L")
    return np.atleast_3d(np.asarray(image.resize(size, Image.Resampling.BICUBIC)))


def allow_large_images() -> None:
    """Raises Pillow's limit, which is below what some cameras make, to MAX_PIXELS."""
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2  # Pillow warns at its limit and refuses at twice it.
    warnings.simplefilter("ignore", Image.DecompressionBombWarning)


def _open(raw: Raw) -> Image.Image:
    assert not isinstance(raw, np.ndarray)
    try:
        image = Image.open(io.BytesIO(raw) if isinstance(raw, bytes) else raw, formats=FORMATS)
    except Image.UnidentifiedImageError:
        raise ValueError("it is damaged or in an unsupported format") from None
    # A phone's MPO file is one photograph with previews behind it.
    if getattr(image, "is_animated", False) and image.format != "MPO":
        image.close()
        raise ValueError("it has several pages or frames")
    return image


def _is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def _eight_bit(pixels: np.ndarray, target: PixelFormat) -> np.ndarray:
    if pixels.dtype == np.uint8:
        return pixels
    scaled = (pixels.astype(np.float64) - target.black) * 255 / (target.white - target.black or 1)
    return np.clip(np.rint(scaled), 0, 255).astype(np.uint8)
