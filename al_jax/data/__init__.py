"""Turns `--data` into a pool and a test set."""

import dataclasses
import logging
from pathlib import Path
from types import ModuleType

import numpy as np

from al_jax.config import Data
from al_jax.data import decoded, digits, folder, npz, split, tfds
from al_jax.data.images import Images, fingerprint
from al_jax.data.pixels import PixelFormat
from al_jax.errors import UserError

log = logging.getLogger(__name__)
# Each module has `open_source`, and a quick `signature` that changes with the source's content.
SOURCES = {"digits": digits, "tfds": tfds, "npz": npz, "folder": folder}


@dataclasses.dataclass(frozen=True)
class Dataset:
    pool: Images
    pool_ids: np.ndarray
    pool_labels: np.ndarray  # For the oracle alone.
    test: Images
    test_labels: np.ndarray
    classes: list[str]
    format: PixelFormat
    pool_fingerprint: str  # Of the pool's pixels.
    fingerprint: str  # Of all pixels and labels.


def absolute(name: str) -> str:
    """A name for the source that holds from any folder."""
    is_path = name != "digits" and not name.startswith("tfds:")
    return str(Path(name).expanduser().resolve()) if is_path and name else name


def download(name: str) -> None:
    if _kind(name) is tfds:
        tfds.download(name)


def load(settings: Data) -> Dataset:
    name, seed = settings.source, settings.split_seed
    found, rows = _usable(settings, None)
    names, labels = np.unique(found.labels[rows], return_inverse=True)
    if len(names) < 2:
        raise UserError(f"{name} must have two or more classes, but has {len(names)}.")
    is_test = found.is_test[rows]
    ids = found.ids[rows]
    if settings.resplit or not is_test.any():
        if ids.dtype.kind == "i":
            # Row numbers start again in the test part.
            ids = ids + is_test * (found.ids[~found.is_test].max() + 1)
        is_test = split.held_out(found.digests[rows], labels, settings.test_fraction, seed)
    for label in np.setdiff1d(labels[is_test], labels[~is_test]):
        log.warning("The class %r has test images, but none in the pool.", str(names[label]))
    if not is_test.any():
        raise UserError(f"{name} has too few distinct images to hold any out for testing.")
    pool = split.subset(np.flatnonzero(~is_test), settings.pool_size, seed)
    test = split.subset(np.flatnonzero(is_test), settings.test_size, seed)
    digests = found.digests[rows]
    return Dataset(
        pool=Images(found.images, rows[pool]),
        pool_ids=ids[pool],
        pool_labels=labels[pool].astype(np.int32),
        test=Images(found.images, rows[test]),
        test_labels=labels[test].astype(np.int32),
        classes=[str(name) for name in names],
        format=found.format,
        pool_fingerprint=fingerprint(digests[pool]),
        fingerprint=fingerprint(digests[pool], labels[pool], digests[test], labels[test]),
    )


def load_for_evaluation(settings: Data, pixel_format: PixelFormat) -> tuple[Images, np.ndarray]:
    """The images and class names of the source's test part, or of all of it if it has none."""
    found, rows = _usable(settings, pixel_format)
    if found.is_test[rows].any():
        rows = rows[found.is_test[rows]]
    return Images(found.images, rows), found.labels[rows].astype(str)


def _usable(settings: Data, pixel_format: PixelFormat | None) -> tuple[decoded.Decoded, np.ndarray]:
    name = absolute(settings.source)
    found = decoded.load(_kind(name), name, pixel_format or settings.image_size)
    excluded = [str(name).lower() for name in settings.exclude_classes]
    unwanted = [label for label in np.unique(found.labels) if str(label).lower() in excluded]
    return found, np.flatnonzero(found.readable & ~np.isin(found.labels, unwanted))


def _kind(name: str) -> ModuleType:
    if name == "digits" or name.startswith("tfds:"):
        return SOURCES[name.partition(":")[0]]
    path = Path(name)
    if name and path.is_dir():
        return SOURCES["folder"]
    if path.is_file() and path.suffix.lower() == ".npz":
        return SOURCES["npz"]
    problem = "is of another kind" if path.is_file() else "does not exist"
    raise UserError(f"The data {name!r} {problem}. Name digits, tfds:NAME, a folder or an .npz.")
