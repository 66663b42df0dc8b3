"""Decodes a source once, in parallel, into a memory-mapped array in the cache."""

import contextlib
import dataclasses
import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from al_jax.data import catalogue, pixels
from al_jax.data.catalogue import Catalogue
from al_jax.data.images import Images
from al_jax.data.pixels import PixelFormat
from al_jax.errors import UserError
from al_jax.utils.cache import DAMAGE, cache_folder
from al_jax.utils.files import content_key

# Raise this when the files below change, or what a source lists, so that older ones are not used.
LAYOUT = 3


@dataclasses.dataclass(frozen=True)
class Decoded:
    """The readable images of a source, or their embeddings. Each array has an entry for each."""

    images: Images
    format: PixelFormat
    ids: np.ndarray
    labels: np.ndarray
    is_test: np.ndarray
    file_hashes: np.ndarray
    pixel_hashes: np.ndarray  # uint64, of the pixels.
    skipped: list[str]  # Each image that was left out, with the reason.
    unused: tuple[str, ...] = ()  # This and the next are the source's.
    tests_on_validation: bool = False
    has_images: bool = True  # False if the source held embeddings.

    @classmethod
    def of(
        cls, items: Catalogue, images: Images, format: PixelFormat, pixel_hashes: np.ndarray
    ) -> "Decoded":
        columns = items.ids, items.labels, items.is_test, items.file_hashes, pixel_hashes
        about = items.skipped, items.source.unused, items.tests_on_validation, items.has_images
        return cls(images, format, *columns, *about)


def load(
    name: str,
    signature: Any,
    items: Callable[[], Catalogue],
    wanted: int | PixelFormat | None,
    replace: bool = False,
) -> Decoded:
    """The `items`, in the `wanted` format, or at that side, or as suits them.

    They are decoded again when the `signature` changes, and may `replace` the earlier versions.
    """
    versions = cache_folder("datasets") / content_key(catalogue.VERSION, LAYOUT, name, wanted)
    folder = versions / content_key(signature)
    with FileLock(versions.with_suffix(".lock")):
        with contextlib.suppress(*DAMAGE):
            return _open(folder)
        shutil.rmtree(versions if replace else folder, ignore_errors=True)
        (partial := versions / "partial").mkdir(parents=True, exist_ok=True)
        try:
            _decode_all(items(), wanted, partial)
            partial.rename(folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        return _open(folder)


def _open(folder: Path) -> Decoded:
    about = json.loads((folder / "about.json").read_bytes())
    with np.load(folder / "rows.npz") as stored:
        columns = dict(stored)
    images = Images(np.load(folder / "images.npy", "r"), columns.pop("rows"))
    return Decoded(images, PixelFormat.from_json(about.pop("format")), **columns, **about)


def require_images(items: Catalogue) -> None:
    if items.source.is_embedded:
        raise UserError(
            f"{items.name} holds embeddings, and a network trains on images. "
            "Use --config=pretrained."
        )


def _decode_all(items: Catalogue, wanted: int | PixelFormat | None, folder: Path) -> None:
    require_images(items)
    target = wanted if isinstance(wanted, PixelFormat) else items.common_format(wanted)
    shape = (len(items), target.side, target.side, target.channels)
    # Writing to a memory map on a full disk kills the process without a word.
    if (needed := np.prod(shape)) > shutil.disk_usage(folder).free:
        raise UserError(
            f"The decoded images need {needed / 1e9:.1f} GB, which {folder.parents[1]} lacks. "
            "Set AL_JAX_CACHE to another folder, or lower data.image_size."
        )
    images = np.lib.format.open_memmap(folder / "images.npy", "w+", np.uint8, shape)
    pixel_hashes = np.zeros(len(items), np.uint64)
    changed: list[int] = []

    def decode(row: int) -> None:
        try:
            raw = items.read_as_listed(row)
        except catalogue.FileChanged:
            changed.append(row)
            return
        images[row] = image = pixels.decode(raw, target)
        pixel_hashes[row] = catalogue.pixel_hash_of(image)

    problems = catalogue.for_each("Decoding", len(items), decode)
    if changed:
        raise UserError(
            f"{items.ids[changed[0]]} changed while it was read. Run the command again."
        )
    images.flush()
    rows, items = np.delete(np.arange(len(items)), list(problems)), items.without(problems)
    np.savez(
        folder / "rows.npz",
        rows=rows,
        ids=items.ids,
        labels=items.labels,
        is_test=items.is_test,
        file_hashes=items.file_hashes,
        pixel_hashes=pixel_hashes[rows],
    )
    about = {
        "format": target._asdict(),
        "skipped": items.skipped,
        "unused": items.source.unused,
        "tests_on_validation": items.tests_on_validation,
    }
    (folder / "about.json").write_text(json.dumps(about))
