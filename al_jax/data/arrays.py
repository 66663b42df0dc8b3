"""`.npy` files of embeddings, and `.npz` files of images or embeddings with labels and ids."""

import dataclasses
import tempfile
import zipfile
import zlib
from pathlib import Path

import numpy as np

from al_jax.data.source import Source, concatenate
from al_jax.errors import UserError
from al_jax.models import patches
from al_jax.utils.cache import cache_folder
from al_jax.utils.files import stamp

SUFFIXES = (".npz", ".npy")
# The graph learner works with matrices of this many rows and columns.
LONGEST_EMBEDDING = 8192
# The first of these that a file has is its test part.
TEST_PARTS = ("test", "val", "valid", "validation")


def signature(name: str) -> str:
    return stamp(name)


def names_in(name: str) -> set[str]:
    """The names of a file's arrays, which are not read."""
    if not zipfile.is_zipfile(name):
        return set()
    with zipfile.ZipFile(name) as archive:
        return {member.removesuffix(".npy") for member in archive.namelist()}


def open_source(name: str, labelled: bool) -> Source:
    names = names_in(name)
    kind = "images" if "train_images" in names else "embeddings"
    if names and f"train_{kind}" not in names:
        raise UserError(f"{name} has no array named train_images or train_embeddings.")
    parts = ["train", *[part for part in TEST_PARTS if f"{part}_{kind}" in names][:1]]
    columns = [kind, "ids", "labels"]
    if kind == "embeddings" and all(f"{part}_views" in names for part in parts):
        columns.append("views")
    used = {f"{part}_{column}" for part in parts for column in columns}
    # Unless asked for, labels are not even unpacked.
    arrays = _mapped(name, {key for key in used & names if labelled or "_labels" not in key})
    source, *test = (_part(name, arrays, part, kind, labelled) for part in parts)
    if test:
        if kind == "embeddings" and len({arrays[f"{part}_{kind}"].shape[1] for part in parts}) > 1:
            raise UserError(f"The train and test embeddings in {name} differ in length.")
        source = concatenate(source, test[0])
    return dataclasses.replace(
        source, tests_on_validation=parts[-1] != "test", unused=tuple(sorted(names - used))
    )


def check_embedding_length(name: str, length: int) -> None:
    if length > LONGEST_EMBEDDING:
        raise UserError(
            f"The embeddings in {name} have {length:,} values each, and the limit is "
            f"{LONGEST_EMBEDDING:,}. Pool them over their positions, or reduce them by PCA."
        )


def _mapped(name: str, keys: set[str]) -> dict[str, np.ndarray]:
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
                if member.removesuffix(".npy") in keys
            }
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise UserError(f"{name} is not a readable {suffix} file: {error}.") from error
    except ValueError as error:
        raise UserError(f"{name} must hold plain arrays of numbers or text: {error}") from error


def _part(name: str, arrays: dict[str, np.ndarray], part: str, kind: str, labelled: bool) -> Source:
    if labelled and f"{part}_labels" not in arrays:
        raise UserError(f"{name} has no array named {part}_labels.")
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
    if kind == "embeddings":
        check_embedding_length(name, items.shape[1])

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
    is_test = np.full(len(items), part != "train")
    views = arrays.get(f"{part}_views")
    if views is not None and not (views.shape == ids.shape and patches.is_summary(views.dtype)):
        raise UserError(
            f"{part}_views in {name} must be as `al_jax embed` wrote it, with a row for each of "
            f"the {len(items)} embeddings. Take the same rows of it, or leave it out."
        )
    return Source(ids, labels, is_test, items.__getitem__, kind == "embeddings", views=views)
