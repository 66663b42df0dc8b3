"""A TIFF as the picture that its own metadata describes."""

import math
from collections.abc import Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from al_jax.data.formats import limits, planes

MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# tifffile's names for axes of channels, and for those that the file does not explain.
CHANNEL_AXES, UNNAMED_AXES = "CSEF", "QI"
MOST_UNNAMED_CHANNELS = 4
# In a cut-out, at least this share of pixels is wholly clear or wholly opaque. In a band, few are.
CUT_OUT_SHARE = 0.5


class Picture(NamedTuple):
    pixels: np.ndarray | None  # None where Pillow knows the colour model better.
    page: int = 0  # The one for Pillow to read.
    is_reduced: bool = False  # It stands for a stack, or for more than three channels.


def read(file: BinaryIO, channels: Sequence[int]) -> Picture:
    """`channels` are the ones to show, counted from 1, or none for the default."""
    import tifffile

    # Each codec has an error of its own.
    faults = RuntimeError, LookupError, ArithmeticError, MemoryError, AssertionError
    file.seek(0)
    try:
        with tifffile.TiffFile(file) as tiff:
            return _picture(_main_series(tiff.series), channels)
    except (tifffile.TiffFileError, *faults) as error:
        raise ValueError(f"it is damaged: {error}") from error


def _main_series(every: list[Any]) -> Any:
    """The largest, since the others are thumbnails, labels or masks."""

    def area(series: Any) -> int:
        page = series.keyframe
        return 0 if page.is_mask else page.imagewidth * page.imagelength

    if not every:
        raise ValueError("it is damaged: it has no picture")
    main = max(every, key=area)
    if main.kind == "ome" and sum(area(series) == area(main) for series in every) > 1:
        raise ValueError("it holds several fields of view. Save each in a file of its own")
    return main


def _picture(series: Any, channels: Sequence[int]) -> Picture:
    from tifffile import PHOTOMETRIC

    page = series.keyframe
    area = page.imagewidth * page.imagelength
    is_plain = page.photometric <= PHOTOMETRIC.RGB and page.bitspersample >= 8
    is_one_page = series.size == page.size
    is_usual = page.dtype == np.uint8 and not page.extrasamples and not channels
    if not is_plain or (
        is_usual and is_one_page and page.imagedepth == 1 and page.samplesperpixel in (1, 3)
    ):
        return Picture(None, series.pages[len(series.pages) // 2].index, not is_one_page)

    limits.check_size(area, series.nbytes / max(area, 1))
    pixels, is_stack = _one_plane(series.asarray(maxworkers=1), series.axes)
    if page.photometric == PHOTOMETRIC.MINISWHITE and pixels.dtype.kind == "u":
        pixels = (1 << page.bitspersample) - 1 - pixels
    colours = 3 if page.photometric == PHOTOMETRIC.RGB else 1
    has_alpha = pixels.shape[2] == colours + 1 and any(page.extrasamples)
    if channels:
        if max(channels) > pixels.shape[2]:
            raise ValueError(f"it has {pixels.shape[2]} channel(s), and no number {max(channels)}")
        pixels = pixels[..., [number - 1 for number in channels]]
    elif has_alpha and _is_cut_out(pixels[..., -1]):
        if page.dtype == np.uint8 and is_one_page:
            return Picture(None, page.index)
        return Picture(planes.upright(pixels, page.tags.valueof("Orientation", 1)), 0, is_stack)
    elif colours == 3:
        pixels = pixels[..., :3]
    if "GDAL_NODATA" in page.tags and pixels.dtype != np.uint8:
        no_data = np.float64(page.tags.valueof("GDAL_NODATA").replace(",", "."))
        if pixels.dtype.kind == "f":
            no_data = no_data.astype(pixels.dtype)
        pixels = planes.without_gaps(pixels, np.isnan(pixels) | (pixels == no_data))
    picture = planes.upright(planes.as_colours(pixels), page.tags.valueof("Orientation", 1))
    return Picture(picture, 0, is_stack or pixels.shape[2] > 3)


def _one_plane(values: np.ndarray, axes: str) -> tuple[np.ndarray, bool]:
    """[H, W, C], and whether it stands for more: depth is projected, and time has its middle."""
    channel_axes = [place for place, name in enumerate(axes) if name in CHANNEL_AXES]
    if len(axes) == 3 and axes[0] in UNNAMED_AXES and len(values) <= MOST_UNNAMED_CHANNELS:
        channel_axes = [0]
    plane_axes = [axes.index("Y"), axes.index("X"), *channel_axes]
    height, width, *counts = (values.shape[place] for place in plane_axes)
    is_stack = values.size > height * width * math.prod(counts)
    for place in set(range(len(axes))) - set(plane_axes):
        if axes[place] == "Z":
            values = values.max(axis=place, keepdims=True)
        else:
            values = values.take([values.shape[place] // 2], axis=place)
    values = np.moveaxis(values, plane_axes, range(len(plane_axes)))
    return values.reshape(height, width, -1), is_stack


def _is_cut_out(alpha: np.ndarray) -> bool:
    """Programs tag any fourth band as alpha, infrared included."""
    highest = alpha.max()
    opaque = (1, 255) if alpha.dtype.kind == "f" else (255, 4095, np.iinfo(alpha.dtype).max)
    return highest in opaque and bool(np.mean((alpha == 0) | (alpha == highest)) >= CUT_OUT_SHARE)
