"""Opens image files, within limits: through Pillow, or as arrays where Pillow would lose depth."""

import contextlib
import io
import logging
import struct
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageFile

from al_jax.data.source import Raw

FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF", "PPM", "AVIF", "JPEG2000")
TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
MAX_PIXELS = 500_000_000
MAX_BYTES = 4 * 10**9
MAX_DECODED_BYTES = 2 * 10**9
# Images above this size are decoded one at a time, and worked on in strips.
LARGE_PIXELS = 128_000_000
_one_large_image = threading.Lock()
# What the decoders raise for a file that they cannot read.
UNREADABLE = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    TypeError,
    struct.error,
    Image.DecompressionBombError,
)
SEVERAL_PAGES = "it has several pages or frames"


@contextlib.contextmanager
def opened(raw: Raw, deep_colour: bool = True) -> Iterator[Image.Image | np.ndarray]:
    """A Pillow image that is not decoded yet, or upright pixels [H, W] or [H, W, C]."""
    if isinstance(raw, np.ndarray):
        yield raw
        return
    if isinstance(raw, Path) and not raw.is_file():
        raise ValueError("it is missing, or is not a file")
    if isinstance(raw, Path) and raw.stat().st_size > MAX_BYTES:
        raise ValueError(f"it is larger than {MAX_BYTES // 10**9} GB")
    with io.BytesIO(raw) if isinstance(raw, bytes) else raw.open("rb") as file:
        is_tiff = file.read(4) in TIFF_MAGIC
        pixels = _deep_tiff(file) if is_tiff and deep_colour else None
        if pixels is not None:
            yield pixels
            return
        image = _identified(file)
        _check_size(image.width * image.height, bytes_per_pixel=4)
        # A phone's MPO file is one photograph with previews behind it.
        if getattr(image, "is_animated", False) and image.format != "MPO":
            raise ValueError(SEVERAL_PAGES)
        is_deep_png = image.format == "PNG" and any(";16" in str(tile[3]) for tile in image.tile)
        is_large = image.width * image.height > LARGE_PIXELS
        with _one_large_image if is_large else contextlib.nullcontext():
            yield _deep_png(file, image) if is_deep_png and deep_colour else image


def take_over_libraries() -> None:
    """For a process of our own: our limits and messages replace those of the decoders."""
    # Pillow applies its limit again as it decodes a TIFF or a GIF.
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS
    for library in ("tifffile", "imagecodecs"):
        logging.getLogger(library).disabled = True


def _identified(file: BinaryIO) -> ImageFile.ImageFile:
    """As `Image.open`, without its process-wide limit, which is below what some cameras make."""
    Image.init()
    file.seek(0)
    prefix = file.read(16)
    for name in FORMATS:
        make, accepts = Image.OPEN[name]
        if accepts and accepts(prefix) is True:
            file.seek(0)
            with contextlib.suppress(SyntaxError, IndexError, TypeError, struct.error):
                return make(file, "")
    raise ValueError("it is damaged or in an unsupported format")


def _check_size(pixels: int, bytes_per_pixel: float) -> None:
    if pixels > MAX_PIXELS:
        raise ValueError(f"it has more than {MAX_PIXELS // 10**6} megapixels")
    if pixels * bytes_per_pixel > MAX_DECODED_BYTES:
        raise ValueError(f"it would take more than {MAX_DECODED_BYTES // 10**9} GB once decoded")


def _deep_png(file: BinaryIO, image: Image.Image) -> np.ndarray:
    import imagecodecs

    _check_size(image.width * image.height, bytes_per_pixel=2 * len(image.getbands()))
    exif = Image.Exif()
    exif.load(image.info.get("exif", b""))
    file.seek(0)
    try:
        pixels = imagecodecs.png_decode(file.read())
    except RuntimeError as error:
        raise ValueError(f"it is damaged: {error}") from error
    return _upright(pixels, exif.get(ExifTags.Base.Orientation, 1))


def _deep_tiff(file: BinaryIO) -> np.ndarray | None:
    """None for a TIFF of 8 bits or fewer, whose colour models Pillow knows better."""
    import tifffile

    file.seek(0)
    try:
        with tifffile.TiffFile(file) as tiff:
            page, kinds = tiff.pages.first, tifffile.PHOTOMETRIC
            if page.bitspersample <= 8 or page.photometric > kinds.RGB:
                return None
            # ImageJ writes a very large stack as one page, and counts the images in its notes.
            planes = max((tiff.imagej_metadata or {}).get("images", 1), page.imagedepth)
            if tiff.pages.is_multipage or planes > 1:
                raise ValueError(SEVERAL_PAGES)
            bytes_per_pixel = page.samplesperpixel * page.bitspersample / 8
            _check_size(page.imagewidth * page.imagelength, bytes_per_pixel)
            has_alpha = any(page.extrasamples)
            if page.samplesperpixel - has_alpha not in (1, 3):
                raise ValueError(f"it has {page.samplesperpixel} channels, not grey or RGB")
            pixels = page.asarray(maxworkers=1)
            if page.axes.startswith("S"):
                pixels = np.moveaxis(pixels, 0, -1)
            if page.photometric == kinds.MINISWHITE and pixels.dtype.kind == "u":
                pixels = (1 << page.bitspersample) - 1 - pixels
            return _upright(pixels, page.tags.valueof("Orientation", 1))
    # Each codec has an error of its own.
    except (RuntimeError, LookupError, ArithmeticError, MemoryError) as error:
        raise ValueError(f"it is damaged: {error}") from error


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    down = -1 if orientation in (3, 4, 7, 8) else 1
    across = -1 if orientation in (2, 3, 6, 7) else 1
    return pixels[::down, ::across]
