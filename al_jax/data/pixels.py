"""Brings images of any size, mode and depth to one dataset-wide uint8 format."""

import logging
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from al_jax.data.image_files import LARGE_PIXELS, Decoding, loaded, opened
from al_jax.data.source import Raw

log = logging.getLogger(__name__)
# Images are shrunk to this side unless `data.image_size` says otherwise.
LARGEST_DEFAULT_SIDE = 224
# This share of an image's values, at either end, may be hot or dead pixels.
OUTLIERS = 1e-4
# Data that fills half of a usual range gets that range, and so equals its 8-bit version.
USUAL_WHITES = (1, 255, 1023, 4095, 16383, 65535)
STRIP_PIXELS = 2**22
# What `describe` gives. An 8-bit image has the empty range from infinity to minus infinity.
DESCRIPTION = np.dtype(
    [("side", float), ("has_colour", bool), ("low", float), ("high", float), ("is_reduced", bool)]
)


class PixelFormat(NamedTuple):
    side: int
    channels: int
    # The values that become 0 and 255 in images that are not 8-bit. One scale serves them all,
    # so that brightness differences between images survive. Both are 0 if the dataset had no such
    # image, and each then gets the usual range that holds it.
    black: float
    white: float
    # False in work directories of format 1, whose colour files kept their upper 8 bits.
    deep_colour: bool = True
    tiff_channels: tuple[int, ...] = ()

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "PixelFormat":
        as_stored = cls(**stored)
        return as_stored._replace(tiff_channels=tuple(as_stored.tiff_channels))

    @property
    def decoding(self) -> Decoding:
        return Decoding(self.deep_colour, self.tiff_channels)


def describe(raw: Raw, decoding: Decoding) -> tuple[float, ...]:
    """An image's longer side, whether it has colour, its range if not 8-bit, and `is_reduced`."""
    with opened(raw, decoding) as (image, is_reduced):
        if isinstance(image, Image.Image) and not _is_deep(image):
            return max(image.size), image.mode not in ("1", "L", "LA"), np.inf, -np.inf, is_reduced
        values = _without_alpha(np.atleast_3d(np.asarray(image)))
    if not values.size:
        raise ValueError("it has no pixels")
    shape = max(values.shape[:2]), values.shape[2] > 1
    if values.dtype == np.uint8:
        return *shape, np.inf, -np.inf, is_reduced
    if not np.isfinite(values).all():
        raise ValueError("it has NaN or infinite pixels")
    ends = [(ignored := int(OUTLIERS * values.size)), values.size - 1 - ignored]
    low, high = np.partition(values, ends, axis=None)[ends]
    # In an image that is flat but for a few pixels, those pixels are the signal.
    low, high = (low, high) if low < high else (values.min(), values.max())
    return *shape, float(low), float(high), is_reduced


def has_depth(descriptions: np.ndarray) -> np.ndarray:
    """Which rows of `describe` are of images that the intensity scale applies to."""
    return np.isfinite(descriptions["low"])


def common_format(
    descriptions: np.ndarray, side: int | None, tiff_channels: tuple[int, ...] = ()
) -> PixelFormat:
    """The format for a dataset, from a row of `describe` for each of its training images."""
    lows, highs = descriptions["low"], descriptions["high"]
    side = side or min(int(np.median(descriptions["side"])), LARGEST_DEFAULT_SIDE)
    black, white = (lows.min(), highs.max()) if has_depth(descriptions).any() else (0, 0)
    for usual in USUAL_WHITES:
        if black >= 0 and white <= usual and white - black >= usual / 2:
            black, white = 0, usual
    if flattened := np.sum((highs > lows) & (highs - lows < (white - black) / 255)):
        log.warning(
            "%d image(s) are all but flat on the shared intensity scale, %g to %g. "
            "Do the files mix bit depths?",
            *(flattened, black, white),
        )
    channels = 3 if descriptions["has_colour"].any() else 1
    return PixelFormat(side, channels, float(black), float(white), tiff_channels=tiff_channels)


def decode(raw: Raw, target: PixelFormat) -> np.ndarray:
    """uint8 [side, side, channels], upright, with the whole field squeezed in."""
    size = (target.side, target.side)
    if isinstance(raw, np.ndarray) and np.atleast_3d(raw).shape == (*size, target.channels):
        return np.atleast_3d(_eight_bit(raw, target))
    image = picture(raw, target, 2 * target.side)
    return np.atleast_3d(np.asarray(image.resize(size, Image.Resampling.BICUBIC)))


def picture(raw: Raw, target: PixelFormat, enough: int) -> Image.Image:
    """The image upright, opaque and in 8 bits. It may have shrunk to `enough` pixels a side."""
    with opened(raw, target.decoding) as (image, _):
        if isinstance(image, Image.Image):
            image = loaded(image, raw, enough)
            ImageOps.exif_transpose(image, in_place=True)
        if isinstance(image, np.ndarray) or _is_deep(image):
            pixels = np.atleast_3d(_eight_bit(np.asarray(image), target))
            image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
        mode = "RGB" if target.channels == 3 else "L"
        if image.width * image.height > LARGE_PIXELS:
            return _halved_in_strips(image, mode)
        return _opaque(image, mode)


def _opaque(image: Image.Image, mode: str) -> Image.Image:
    if image.has_transparency_data:
        paper = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(paper, image.convert("RGBA"))
    return image.convert(mode)


def _halved_in_strips(image: Image.Image, mode: str) -> Image.Image:
    """As `_opaque` at half the size, with no second copy of the whole image."""
    halved = Image.new(mode, (-(-image.width // 2), -(-image.height // 2)))
    rows = 2 * max(1, STRIP_PIXELS // (2 * image.width))
    for top in range(0, image.height, rows):
        strip = image.crop((0, top, image.width, min(top + rows, image.height)))
        halved.paste(_opaque(strip, mode).reduce(2), (0, top // 2))
    return halved


def _is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def _without_alpha(pixels: np.ndarray) -> np.ndarray:
    return pixels[..., :-1] if pixels.ndim == 3 and pixels.shape[2] in (2, 4) else pixels


def _eight_bit(pixels: np.ndarray, target: PixelFormat) -> np.ndarray:
    if pixels.dtype == np.uint8:
        return pixels
    black, white = target.black, target.white
    if black == white == 0:
        white = _usual_white(_without_alpha(pixels))
    has_opacity = target.deep_colour and _without_alpha(pixels) is not pixels
    opaque = _usual_white(pixels[..., -1]) if has_opacity else 0
    result, rows = np.empty(pixels.shape, np.uint8), max(1, STRIP_PIXELS // pixels.shape[1])
    for top in range(0, len(pixels), rows):
        strip = pixels[top : top + rows]
        scaled = (strip.astype(np.float64) - black) * 255 / (white - black or 1)
        if has_opacity:
            # Opacity has no part in the intensity scale.
            scaled[..., -1] = strip[..., -1] * (255 / opaque)
        result[top : top + rows] = np.clip(np.rint(scaled), 0, 255)
    return result


def _usual_white(values: np.ndarray) -> float:
    # Resampling leaves floats a little past the ends of their range.
    low, high = float(values.min()), float(values.max())
    slack = 0.2 if values.dtype.kind == "f" else 0
    for white in USUAL_WHITES:
        if low >= -slack * high and high <= (1 + slack) * white:
            return white
    raise ValueError(f"its values, {low:g} to {high:g}, are on no usual scale, such as 0 to 255")
