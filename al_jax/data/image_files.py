"""Opens image files, within limits: through Pillow, or as arrays where it would lose much."""

import contextlib
import io
import logging
import struct
import threading
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageFile

from al_jax.data.formats import dicom, limits, planes, tiff
from al_jax.data.source import Raw

FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF", "PPM", "AVIF", "JPEG2000")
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
JPEG_END = b"\xff\xd9"


class Decoding(NamedTuple):
    """The choices in reading a file."""

    # False in work directories of format 1, whose colour files kept their upper 8 bits.
    deep_colour: bool = True
    channels: tuple[int, ...] = ()  # Of a TIFF, counted from 1.


class Opened(NamedTuple):
    # A Pillow image that is not decoded yet, or upright pixels [H, W] or [H, W, C].
    image: Image.Image | np.ndarray
    is_reduced: bool = False  # It stands for a stack, or for more than three channels.


@contextlib.contextmanager
def opened(raw: Raw, decoding: Decoding) -> Iterator[Opened]:
    if isinstance(raw, np.ndarray):
        yield Opened(raw)
        return
    if isinstance(raw, Path) and not raw.is_file():
        raise ValueError("it is missing, or is not a file")
    if isinstance(raw, Path) and raw.stat().st_size > limits.MAX_BYTES:
        raise ValueError(f"it is larger than {limits.MAX_BYTES // 10**9} GB")
    with io.BytesIO(raw) if isinstance(raw, bytes) else raw.open("rb") as file:
        start, picture = file.read(dicom.PREAMBLE), None
        if dicom.is_dicom(start):
            yield Opened(dicom.read(file))
            return
        if start.startswith(tiff.MAGIC) and decoding.deep_colour:
            picture = tiff.read(file, decoding.channels)
            if picture.pixels is not None:
                yield Opened(picture.pixels, picture.is_reduced)
                return
        image = _identified(file)
        if picture:
            image.seek(picture.page)
        # A phone's MPO or HEIF file is one photograph with others behind it.
        elif getattr(image, "is_animated", False) and image.format not in ("MPO", "HEIF"):
            raise ValueError("it has several pages or frames")
        limits.check_size(image.width * image.height, bytes_per_pixel=4)
        is_deep_png = image.format == "PNG" and any(";16" in str(tile[3]) for tile in image.tile)
        is_large = image.width * image.height > LARGE_PIXELS
        with _one_large_image if is_large else contextlib.nullcontext():
            if is_deep_png and decoding.deep_colour:
                yield Opened(_deep_png(file, image))
            else:
                yield Opened(image, bool(picture and picture.is_reduced))


def loaded(image: Image.Image, raw: Raw, enough: int) -> Image.Image:
    """Decodes what `opened` gave. It may shrink to `enough` pixels a side."""
    try:
        return _drafted(image, enough)
    except OSError:
        if image.format not in ("JPEG", "MPO") or isinstance(raw, np.ndarray):
            raise
    # Some cameras leave out the end marker. If nothing else is missing, what follows is not read.
    content = raw if isinstance(raw, bytes) else raw.read_bytes()
    ended, padded = (
        _drafted(_identified(io.BytesIO(content + filler + JPEG_END)), enough)
        for filler in (b"", bytes(range(1, 255)))
    )
    if ended.tobytes() != padded.tobytes():
        raise ValueError("it is cut short, and part of the picture is missing")
    return ended


def take_over_libraries() -> None:
    """For a process of our own: our limits and messages replace those of the decoders."""
    # Pillow applies its limit again as it decodes a TIFF or a GIF.
    Image.MAX_IMAGE_PIXELS = limits.MAX_PIXELS
    for library in ("tifffile", "imagecodecs", "pydicom"):
        logging.getLogger(library).disabled = True
    # It warns of every tag that bends the standard, as most scanners' do.
    warnings.filterwarnings("ignore", module="pydicom")


def _drafted(image: Image.Image, enough: int) -> Image.Image:
    # JPEGs decode much faster at a fraction of their size.
    if image.format != "HEIF":
        image.draft(None, (enough, enough))
    try:
        image.load()
    except RuntimeError as error:  # From libheif.
        raise ValueError(f"it is damaged: {error}") from error
    return image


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
    if prefix[4:8] == b"ftyp":
        from pi_heif import HeifImageFile

        file.seek(0)
        with contextlib.suppress(SyntaxError):
            return HeifImageFile(file)
    raise ValueError("it is damaged or in an unsupported format")


def _deep_png(file: BinaryIO, image: Image.Image) -> np.ndarray:
    import imagecodecs

    limits.check_size(image.width * image.height, bytes_per_pixel=2 * len(image.getbands()))
    exif = Image.Exif()
    exif.load(image.info.get("exif", b""))
    file.seek(0)
    try:
        pixels = imagecodecs.png_decode(file.read())
    except RuntimeError as error:
        raise ValueError(f"it is damaged: {error}") from error
    return planes.upright(pixels, exif.get(ExifTags.Base.Orientation, 1))
