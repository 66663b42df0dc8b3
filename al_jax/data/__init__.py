"""Turns `--data` into a pool and a test set, or into a catalogue of unlabelled images."""

import dataclasses
import logging
from pathlib import Path
from types import ModuleType

import numpy as np

from al_jax.config import Data
from al_jax.data import arrays, catalogue, decoded, digits, embedded, folder, pixels, split, tfds
from al_jax.data.catalogue import Catalogue
from al_jax.data.decoded import Decoded
from al_jax.data.images import Images, fingerprint
from al_jax.data.pixels import PixelFormat
from al_jax.errors import UserError
from al_jax.models.encoder import Encoder

log = logging.getLogger(__name__)
# Each module has `open_source`, and a quick `signature` that changes with the source's content.
SOURCES = {"digits": digits, "tfds": tfds, "arrays": arrays, "folder": folder}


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
    has_images: bool  # False if the source held embeddings.


def absolute(name: str) -> str:
    """A name for the source that holds from any folder."""
    is_path = name != "digits" and not name.startswith("tfds:")
    return str(Path(name).expanduser().resolve()) if is_path and name else name


def download(name: str) -> None:
    if _kind(name) is tfds:
        tfds.download(name)


def open_catalogue(name: str, labelled: bool = False, deep_colour: bool = True) -> Catalogue:
    name = absolute(name)
    return catalogue.of(name, _kind(name).open_source(name, labelled), deep_colour)


def open_inputs(name: str, labelled: bool = False) -> Catalogue:
    """What to classify: one image file, the test part of a source, or else all of it."""
    path = Path(absolute(name))
    if not labelled and path.is_file() and path.suffix.lower() in folder.IMAGE_SUFFIXES:
        return catalogue.of(str(path), folder.files(path.parent, [path.name]))
    items = open_catalogue(name, labelled)
    return items.take(items.is_test) if items.is_test.any() else items


def format_for(items: Catalogue, settings: Data, encoder: Encoder | None) -> PixelFormat:
    side = encoder.side if encoder else settings.image_size
    found = pixels.common_format(items.descriptions[~items.is_test], side)
    return found._replace(channels=3) if encoder else found


def load(
    settings: Data, encoder: Encoder | None = None, stored: PixelFormat | None = None
) -> Dataset:
    """Images, or with an `encoder` their embeddings. `stored` is the format of a resumed run."""
    found, pool, test = _embedded(settings, encoder) if encoder else _decoded(settings, stored)
    names = np.unique(found.labels[_wanted(settings, found.labels)])
    labels = np.searchsorted(names, found.labels)
    ids = distinct_ids(settings, found.ids, found.is_test)
    return Dataset(
        pool=found.images.take(pool),
        pool_ids=ids[pool],
        pool_labels=labels[pool].astype(np.int32),
        test=found.images.take(test),
        test_labels=labels[test].astype(np.int32),
        classes=[str(name) for name in names],
        format=found.format,
        pool_fingerprint=fingerprint(found.digests[pool]),
        fingerprint=fingerprint(
            found.digests[pool], labels[pool], found.digests[test], labels[test]
        ),
        has_images=found.has_images,
    )


def distinct_ids(settings: Data, ids: np.ndarray, is_test: np.ndarray) -> np.ndarray:
    """Row numbers start again in the test part, which `resplit` merges with the other."""
    if settings.resplit and ids.dtype.kind == "i":
        return ids + is_test * (ids[~is_test].max() + 1)
    return ids


def prepare(items: Catalogue, target: PixelFormat, encoder: Encoder | None) -> Decoded:
    """The items as a learner takes them: as embeddings, or with no `encoder` as pixels."""
    if encoder:
        return embedded.load(items, target, encoder)
    listing = fingerprint(items.ids, items.labels, items.contents)
    return decoded.load(f"items of {items.name}", listing, lambda: items, target, replace=True)


def load_for_evaluation(settings: Data) -> Catalogue:
    items = open_inputs(settings.source, labelled=True)
    return items.take(_wanted(settings, items.labels))


def _decoded(settings: Data, stored: PixelFormat | None) -> tuple[Decoded, np.ndarray, np.ndarray]:
    name = absolute(settings.source)
    # Any other stored format is the one that the data gives anyway.
    older = stored if stored and not stored.deep_colour else None
    found = decoded.load(
        name,
        _kind(name).signature(name),
        lambda: open_catalogue(name, labelled=True, deep_colour=not older),
        older or settings.image_size,
    )
    return found, *_parts(settings, found.labels, found.is_test, found.digests)


def _embedded(settings: Data, encoder: Encoder) -> tuple[Decoded, np.ndarray, np.ndarray]:
    """Splits first, so that only the images in use are embedded."""
    items = open_catalogue(settings.source, labelled=True)
    items = items.take(items.labels.astype(str) != "")
    pool, test = _parts(settings, items.labels, items.is_test, items.contents)
    found = embedded.load(
        items.take(np.union1d(pool, test)), format_for(items, settings, encoder), encoder
    )

    def names(of: Catalogue | Decoded) -> np.ndarray:
        return np.char.add(of.is_test.astype(str), of.ids.astype(str))

    in_pool = np.isin(names(found), names(items)[pool])
    in_test = ~in_pool
    if settings.resplit or not items.is_test.any():
        # Files that differ in their bytes may still hold the same pixels.
        in_test &= ~np.isin(found.digests, found.digests[in_pool])
    return found, np.flatnonzero(in_pool), np.flatnonzero(in_test)


def _parts(
    settings: Data, names: np.ndarray, is_test: np.ndarray, digests: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the pool and of the test set."""
    source, seed, rows = settings.source, settings.split_seed, _wanted(settings, names)
    classes, labels = np.unique(names[rows], return_inverse=True)
    if len(classes) < 2:
        raise UserError(f"{source} must have two or more classes, but has {len(classes)}.")
    is_test = is_test[rows]
    if settings.resplit or not is_test.any():
        is_test = split.held_out(digests[rows], labels, settings.test_fraction, seed)
    for label in np.setdiff1d(labels[is_test], labels[~is_test]):
        log.warning("The class %r has test images, but none in the pool.", str(classes[label]))
    if not is_test.any():
        raise UserError(f"{source} has too few distinct images to hold any out for testing.")
    pool = split.subset(np.flatnonzero(~is_test), settings.pool_size, seed)
    test = split.subset(np.flatnonzero(is_test), settings.test_size, seed)
    return rows[pool], rows[test]


def _wanted(settings: Data, labels: np.ndarray) -> np.ndarray:
    excluded = [str(name).lower() for name in settings.exclude_classes]
    unwanted = [label for label in np.unique(labels) if str(label).lower() in excluded]
    return np.flatnonzero(~np.isin(labels, unwanted))


def _kind(name: str) -> ModuleType:
    if name == "digits" or name.startswith("tfds:"):
        return SOURCES[name.partition(":")[0]]
    path = Path(name)
    if name and path.is_dir():
        return SOURCES["folder"]
    if path.is_file() and path.suffix.lower() in (".npz", ".npy"):
        return SOURCES["arrays"]
    problem = "is of another kind" if path.is_file() else "does not exist"
    raise UserError(
        f"The data {name!r} {problem}. Name digits, tfds:NAME, a folder, an .npz or an .npy."
    )
