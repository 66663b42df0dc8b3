"""Single-frame DICOM, in the units of its modality and with bright values bright."""

from typing import Any, BinaryIO

import numpy as np

from al_jax.data.formats import limits, planes

# The bytes that tell a file for DICOM.
PREAMBLE = 132


def is_dicom(preamble: bytes) -> bool:
    return preamble[128:] == b"DICM"


def read(file: BinaryIO) -> np.ndarray:
    import pydicom

    file.seek(0)
    try:
        return _pixels(pydicom.dcmread(file))
    except (pydicom.errors.InvalidDicomError, AttributeError, LookupError, RuntimeError) as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"its DICOM cannot be decoded: {reason}") from error


def _pixels(dataset: Any) -> np.ndarray:
    from pydicom.pixels import apply_color_lut, apply_modality_lut

    if "Rows" not in dataset:
        raise ValueError("it is a DICOM file with no image in it")
    if int(dataset.get("NumberOfFrames") or 1) > 1:
        raise ValueError("it has several frames. Save the one that matters in a file of its own")
    limits.check_size(dataset.Rows * dataset.Columns, 8 * dataset.SamplesPerPixel)
    stored, kind = _stored_values(dataset), dataset.PhotometricInterpretation
    if kind == "PALETTE COLOR":
        return apply_color_lut(stored, dataset)
    if not kind.startswith("MONOCHROME"):
        return stored
    is_padding = np.zeros(stored.shape, bool)
    if isinstance(padding := dataset.get("PixelPaddingValue"), int):
        ends = padding, dataset.get("PixelPaddingRangeLimit", padding)
        is_padding = (stored >= min(ends)) & (stored <= max(ends))
    if kind == "MONOCHROME1":
        stored = (-1 if dataset.PixelRepresentation else 2**dataset.BitsStored - 1) - stored
    return planes.without_gaps(apply_modality_lut(stored, dataset), is_padding)


def _stored_values(dataset: Any) -> np.ndarray:
    import imagecodecs
    from pydicom import encaps, uid

    # pydicom's own plug-ins for these are under the GPL, or would be one more dependency.
    syntax = dataset.file_meta.TransferSyntaxUID
    decode: Any
    if syntax in (uid.JPEGLossless, uid.JPEGLosslessSV1, uid.JPEGExtended12Bit):
        decode = imagecodecs.jpeg_decode
    elif syntax in uid.JPEGLSTransferSyntaxes:
        decode = imagecodecs.jpegls_decode
    else:
        return dataset.pixel_array
    values = decode(next(encaps.generate_frames(dataset.PixelData, number_of_frames=1)))
    if not dataset.PixelRepresentation:
        return values
    sign = 1 << (dataset.BitsStored - 1)
    return ((values.astype(np.int32) & (2 * sign - 1)) ^ sign) - sign
