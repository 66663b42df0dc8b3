"""`.npy` files of embeddings, and `.npz` files of images or embeddings with labels and ids."""

import tempfile
import zipfile
import zlib
from pathlib import Path

import numpy as np

from al_jax.data.source import Source, concatenate
from al_jax.errors import UserError
from al_jax.files import cache_folder


def signature(name: str) -> tuple[int, int]:
    status = Path(name).stat()
    return status.st_size, status.st_mtime_ns


def open_source(name: str, labelled: bool) -> Source:
    arrays = _mapped(name, labelled)
    kind = (
        "embeddings" if "train_embeddings" in arrays and "train_images" not in arrays else "images"
    )
    train = _part(name, arrays, "train", kind, labelled)
    if f"test_{kind}" not in arrays:
        return train
    if kind == "embeddings" and arrays["test_embeddings"].shape[1:] != train.read(0).shape:  # type: ignore[union-attr]
        raise UserError(f"The train and test embeddings in {name} differ in length.")
    return concatenate(train, _part(name, arrays, "test", kind, labelled))


def _mapped(name: str, labelled: bool) -> dict[str, np.ndarray]:
    suffix = Path(name).suffix.lower()
    try:
        if suffix == ".npy":
            return {"train_embeddings": np.lib.format.open_memmap(name, "r")}
        # Unpacked arrays can be mapped, so they need not fit in memory. A map outlives its file.
        scratch = tempfile.TemporaryDirectory(
            dir=cache_folder("unpacked"), ignore_cleanup_errors=True
        )
        with scratch, zipfile.ZipFile(name) as archive:
            return {
                member.removesuffix(".npy"): np.load(archive.extract(member, scratch.name), "r")
                for member in archive.namelist()
                if member.startswith(("train_", "test_")) and (labelled or "_labels" not in member)
            }
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise UserError(f"{name} is not a readable {suffix} file: {error}.") from error
    except ValueError as error:
        raise UserError(f"{name} must hold plain arrays of numbers or text: {error}") from error


def _part(name: str, arrays: dict[str, np.ndarray], part: str, kind: str, labelled: bool) -> Source:
    for key in (f"{part}_{kind}", *[f"{part}_labels"] * labelled):
        if key not in arrays:
            raise UserError(f"{name} has no array named {key}.")
    items = np.asarray(arrays[f"{part}_{kind}"])
    if items.ndim == 4 and items.shape[1] in (1, 3) and items.shape[3] > 4:
        items = items.transpose(0, 2, 3, 1)
    if kind == "embeddings":
        shapes, fits = "[N, D]", items.ndim == 2 and items.size > 0
    else:
        shapes = "[N, H, W] or [N, H, W, 1|3|4]"
        fits = items.ndim == 3 or (items.ndim == 4 and items.shape[3] in (1, 3, 4))
    if items.dtype.kind not in "biuf" or not fits:
        raise UserError(
            f"{part}_{kind} in {name} must be numbers shaped {shapes}, "
            f"not {items.dtype} {items.shape}."
        )

    def column(key: str, default: np.ndarray) -> np.ndarray:
        values = arrays.get(key, default)
        if values.shape not in ((len(items),), (len(items), 1)):
            raise UserError(
                f"{key} in {name} must hold one value for each of the {len(items)} images, "
                f"but has shape {values.shape}."
            )
        values = np.array(values).ravel()
        if values.dtype.kind in "SU":
            return np.char.decode(values) if values.dtype.kind == "S" else values
        if not np.all(np.isfinite(values) & (values >= 0) & (values == np.floor(values))):
            raise UserError(f"{key} in {name} must be text or whole numbers from 0 up.")
        return values.astype(np.int64)

    ids = column(f"{part}_ids", np.arange(len(items)))
    if len(np.unique(ids)) < len(ids):
        raise UserError(f"{part}_ids in {name} repeats an id.")
    labels = column(f"{part}_labels", np.full(len(items), ""))
    is_test = np.full(len(items), part == "test")
    return Source(ids, labels, is_test, items.__getitem__, is_embedded=kind == "embeddings")
