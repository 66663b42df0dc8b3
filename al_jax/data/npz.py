"""`.npz` files with `train_images`, `train_labels`, perhaps `train_ids`; likewise `test_`."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from al_jax.data.source import Source, concatenate
from al_jax.errors import UserError


def signature(name: str) -> tuple[int, int]:
    status = Path(name).stat()
    return status.st_size, status.st_mtime_ns


def open_source(name: str, scratch: Path) -> Source:
    try:
        with zipfile.ZipFile(name) as archive:
            # Unpacked arrays can be mapped, so they need not fit in memory.
            arrays = {
                member.removesuffix(".npy"): np.load(archive.extract(member, scratch), "r")
                for member in archive.namelist()
                if member.startswith(("train_", "test_"))
            }
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise UserError(f"{name} is not a readable .npz file: {error}.") from error
    except ValueError as error:
        raise UserError(f"{name} must hold plain arrays of numbers or text: {error}") from error
    train = _part(name, arrays, "train")
    return concatenate(train, _part(name, arrays, "test")) if "test_images" in arrays else train


def _part(name: str, arrays: dict[str, np.ndarray], part: str) -> Source:
    for key in (f"{part}_images", f"{part}_labels"):
        if key not in arrays:
            raise UserError(f"{name} has no array named {key}.")
    images = np.asarray(arrays[f"{part}_images"])
    if images.ndim == 4 and images.shape[1] in (1, 3) and images.shape[3] > 4:
        images = images.transpose(0, 2, 3, 1)
    if images.dtype.kind not in "biuf" or not (
        images.ndim == 3 or (images.ndim == 4 and images.shape[3] in (1, 3, 4))
    ):
        raise UserError(
            f"{part}_images in {name} must be numbers shaped [N, H, W] or [N, H, W, 1|3|4], "
            f"not {images.dtype} {images.shape}."
        )

    def column(key: str, values: np.ndarray) -> np.ndarray:
        if values.shape not in ((len(images),), (len(images), 1)):
            raise UserError(
                f"{key} in {name} must hold one value for each of the {len(images)} images, "
                f"but has shape {values.shape}."
            )
        values = np.array(values).ravel()
        if values.dtype.kind in "SU":
            return np.char.decode(values) if values.dtype.kind == "S" else values
        if not np.all(np.isfinite(values) & (values >= 0) & (values == np.floor(values))):
            raise UserError(f"{key} in {name} must be text or whole numbers from 0 up.")
        return values.astype(np.int64)

    ids = column(f"{part}_ids", arrays.get(f"{part}_ids", np.arange(len(images))))
    if len(np.unique(ids)) < len(ids):
        raise UserError(f"{part}_ids in {name} repeats an id.")
    labels = column(f"{part}_labels", arrays[f"{part}_labels"])
    return Source(ids, labels, np.full(len(images), part == "test"), images.__getitem__)
