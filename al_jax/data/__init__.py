"""Turns `--data` into a pool and a test set, or into a catalogue of unlabelled images."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

import numpy as np

from al_jax.config import Data
from al_jax.data import arrays, catalogue, decoded, digits, embedded, folder, split, tfds
from al_jax.data.catalogue import Catalogue
from al_jax.data.decoded import Decoded
from al_jax.data.image_files import Decoding
from al_jax.data.images import Images
from al_jax.data.pixels import PixelFormat
from al_jax.errors import UserError
from al_jax.models.encoder import Encoder
from al_jax.utils.files import fingerprint, is_unicode

log = logging.getLogger(__name__)
# Each module has `open_source`, and a quick `signature` that changes with the source's content.
SOURCES = {"digits": digits, "tfds": tfds, "arrays": arrays, "folder": folder}


@dataclasses.dataclass(frozen=True)
class Dataset:
    pool: Images
    pool_ids: np.ndarray
    pool_labels: np.ndarray  # For the oracle alone.
    pool_pixel_hashes: np.ndarray
    test: Images
    test_labels: np.ndarray
    classes: list[str]
    format: PixelFormat
    fingerprint: str  # Of the pixels and labels of the pool and the test set.
    source_fingerprint: str  # Of all that the source holds, however it is split.
    has_images: bool  # False if the source held embeddings.

    @property
    def pool_fingerprint(self) -> str:
        return fingerprint(self.pool_pixel_hashes)


def absolute(name: str) -> str:
    """A name for the source that holds from any folder."""
    is_path = name != "digits" and not name.startswith("tfds:")
    return str(Path(name).expanduser().resolve()) if is_path and name else name


def download(name: str) -> None:
    if _kind(name) is tfds:
        tfds.download(name)


def open_catalogue(
    name: str, labelled: bool = False, settings: Data | None = None, deep_colour: bool = True
) -> Catalogue:
    """Of the `settings`, only `exclude` and `channels` count."""
    name, settings = absolute(name), settings or Data()
    if _kind(name) is folder:
        source = folder.open_source(name, labelled, settings.exclude)
    else:
        source = _kind(name).open_source(name, labelled)
    return catalogue.of(name, source, Decoding(deep_colour, tuple(settings.channels)))


def open_inputs(name: str, labelled: bool = False, settings: Data | None = None) -> Catalogue:
    """What to classify: one image file, the test part of a source, or else all of it."""
    path = Path(absolute(name))
    if not labelled and path.is_file() and path.suffix.lower() not in arrays.SUFFIXES:
        decoding = Decoding(channels=tuple(settings.channels) if settings else ())
        return catalogue.of(str(path), folder.files(path.parent, [path.name]), decoding)
    items = open_catalogue(name, labelled, settings)
    if items.is_test.any():
        log.info("Taking the %d image(s) in the test part of %s.", items.is_test.sum(), items.name)
        return items.take(items.is_test)
    return items


def open_unlabelled_inputs(name: str, settings: Data) -> Catalogue:
    """As `open_inputs`, for predictions that may be written to a sheet."""
    return with_unicode_names(open_inputs(name, settings=settings))


def check_exclusions(name: str, globs: Sequence[str]) -> None:
    """Says so if a glob that has just been given leaves nothing out."""
    if globs and _kind(name) is not folder:
        raise UserError(f"--exclude leaves files out of a folder, and {name} is none.")
    if globs and (unmatched := folder.unmatched(name, globs)):
        log.warning("No image in %s matches --exclude=%s.", name, unmatched[0])


def with_unicode_names(items: Catalogue) -> Catalogue:
    """Skips the files whose names no sheet can hold."""
    odd = [row for row, id in enumerate(items.ids.astype(str).tolist()) if not is_unicode(id)]
    return items.without(dict.fromkeys(odd, "its name is not UTF-8")) if odd else items


def refuse_two_kinds(name: str) -> None:
    """A learner over embeddings could take either the images of an `.npz` or its embeddings."""
    if _kind(name) is arrays and {"train_images", "train_embeddings"} <= arrays.names_in(name):
        raise UserError(
            f"{name} holds both train_images and train_embeddings, and this config would use only "
            "one of them. Save the one that you mean in a file of its own."
        )


def format_for(items: Catalogue, settings: Data, encoder: Encoder | None) -> PixelFormat:
    side = encoder.side if encoder else settings.image_size
    common = items.common_format(side)
    return common._replace(channels=3) if encoder else common


def load(
    settings: Data,
    encoder: Encoder | None = None,
    stored: PixelFormat | None = None,
    split_version: int = split.VERSION,
) -> Dataset:
    """Images, or with an `encoder` their embeddings. The rest is for a run that has started."""
    name = absolute(settings.source)
    whole: Catalogue | Decoded
    if encoder:
        whole = items = open_catalogue(name, True, settings)
        pool_names, test_names = _split(settings, whole, split_version)
        # Only the images in use are embedded.
        labelled = items.take(items.labels.astype(str) != "")
        in_use = items.take(np.isin(_names(items), np.concatenate([pool_names, test_names])))
        loaded = embedded.load(in_use, format_for(labelled, settings, encoder), encoder)
    else:
        # Any other stored format is the one that the data gives anyway.
        older = stored if stored and not stored.deep_colour else None
        whole = loaded = _decoded(settings, older or settings.image_size)
        pool_names, test_names = _split(settings, whole, split_version)
        catalogue.report(name, loaded.skipped, loaded.unused)

    pool = np.flatnonzero(np.isin(_names(loaded), pool_names))
    test = np.flatnonzero(np.isin(_names(loaded), test_names))
    # Files that differ in their bytes may still hold the same pixels.
    is_copy = np.isin(loaded.pixel_hashes[test], loaded.pixel_hashes[pool])
    if split.is_ours_to_draw(settings, whole, split_version):
        test = test[~is_copy]
    elif is_copy.any():
        log.warning(
            "%d of %d test images are also in the pool, which flatters the accuracy. "
            "--config.data.resplit=true keeps copies on one side.",
            *(is_copy.sum(), len(test)),
        )
    if not len(test):
        raise UserError(f"{name} has too few distinct images to hold any out for testing.")
    names = np.unique(loaded.labels[split.usable_rows(settings, loaded, split_version)])
    labels = np.searchsorted(names, loaded.labels)
    return Dataset(
        pool=loaded.images.take(pool),
        pool_ids=distinct_ids(settings, loaded.ids, loaded.is_test)[pool],
        pool_labels=labels[pool].astype(np.int32),
        pool_pixel_hashes=loaded.pixel_hashes[pool],
        test=loaded.images.take(test),
        test_labels=labels[test].astype(np.int32),
        classes=[str(name) for name in names],
        format=loaded.format,
        fingerprint=fingerprint(
            loaded.pixel_hashes[pool], labels[pool], loaded.pixel_hashes[test], labels[test]
        ),
        source_fingerprint=fingerprint(whole.file_hashes, whole.labels, whole.is_test),
        has_images=loaded.has_images,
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
    listing = fingerprint(items.ids, items.labels, items.file_hashes), items.skipped
    loaded = decoded.load(f"items of {items.name}", listing, lambda: items, target, replace=True)
    catalogue.report(items.name, loaded.skipped, loaded.unused)
    return loaded


def load_for_evaluation(settings: Data) -> Catalogue:
    items = open_inputs(settings.source, True, settings)
    if not len(rows := split.usable_rows(settings, items)):
        raise UserError(f"{items.name} has no labelled image to evaluate on.")
    return items.take(rows)


def _decoded(settings: Data, wanted: int | PixelFormat | None) -> Decoded:
    deep_colour = wanted.deep_colour if isinstance(wanted, PixelFormat) else True
    name = absolute(settings.source)
    signature = _kind(name).signature(name), settings.exclude, settings.channels
    return decoded.load(
        name, signature, lambda: open_catalogue(name, True, settings, deep_colour), wanted
    )


def _split(settings: Data, whole: Catalogue | Decoded, version: int) -> list[np.ndarray]:
    """The `_names` in the pool and in the test set, which do not depend on the learner."""
    name, listing = absolute(settings.source), whole
    if version > 1 and split.is_ours_to_draw(settings, whole, version):
        # Files are told apart by their bytes, and arrays by their pixels at their own size.
        if _kind(name) in (digits, arrays) and whole.has_images:
            listing = _decoded(settings, None)
        elif isinstance(whole, Decoded):
            listing = open_catalogue(name, True, settings)
    keys = listing.file_hashes if isinstance(listing, Catalogue) else listing.pixel_hashes
    return [_names(listing)[rows] for rows in split.parts(settings, listing, keys, version)]


def _names(listing: split.Listing) -> np.ndarray:
    """Unlike ids, these differ between the parts."""
    return np.char.add(listing.is_test.astype("U1"), listing.ids.astype(str))


def _kind(name: str) -> ModuleType:
    if name == "digits" or name.startswith("tfds:"):
        return SOURCES[name.partition(":")[0]]
    path = Path(name)
    if name and path.is_dir():
        return SOURCES["folder"]
    if path.is_file() and path.suffix.lower() in arrays.SUFFIXES:
        return SOURCES["arrays"]
    problem = "is of another kind" if path.is_file() else "does not exist"
    raise UserError(
        f"The data {name!r} {problem}. Name digits, tfds:NAME, a folder, an .npz or an .npy."
    )
