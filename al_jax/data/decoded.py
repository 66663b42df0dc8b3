"""Decodes a source once, in parallel, into a memory-mapped array in the cache."""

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
from al_jax.files import cache_folder, content_key


@dataclasses.dataclass(frozen=True)
class Decoded:
    """The readable images of a source, or their embeddings. Each array has an entry for each."""

    images: Images
    format: PixelFormat
    ids: np.ndarray
    labels: np.ndarray
    is_test: np.ndarray
    contents: np.ndarray
    digests: np.ndarray  # uint64, of the pixels.
    has_images: bool = True  # False if the source held embeddings.

    @classmethod
    def of(
        cls, items: Catalogue, images: Images, format: PixelFormat, digests: np.ndarray
    ) -> "Decoded":
        columns = items.ids, items.labels, items.is_test, items.contents, digests
        return cls(images, format, *columns, not items.source.is_embedded)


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
    versions = cache_folder("datasets") / content_key(catalogue.VERSION, name, wanted)
    folder = versions / content_key(signature)
    with FileLock(versions.with_suffix(".lock")):
        if not folder.exists():
            if replace:
                shutil.rmtree(versions, ignore_errors=True)
            (partial := versions / "partial").mkdir(parents=True, exist_ok=True)
            try:
                _decode_all(items(), wanted, partial)
                partial.rename(folder)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
        about = json.loads((folder / "about.json").read_bytes())
        catalogue.report(about["skipped"])
        with np.load(folder / "rows.npz") as stored:
            columns = dict(stored)
        images = Images(np.load(folder / "images.npy", "r"), columns.pop("rows"))
        return Decoded(images, PixelFormat(*about["format"]), **columns)


def require_images(items: Catalogue) -> None:
    if items.source.is_embedded:
        raise UserError(
            f"{items.name} holds embeddings, and a network trains on images. "
            "Use --config=pretrained."
        )


def _decode_all(items: Catalogue, wanted: int | PixelFormat | None, folder: Path) -> None:
    require_images(items)
    known = items.descriptions[~items.is_test]
    target = wanted if isinstance(wanted, PixelFormat) else pixels.common_format(known, wanted)
    shape = (len(items), target.side, target.side, target.channels)
    # Writing to a memory map on a full disk kills the process without a word.
    if (needed := np.prod(shape)) > shutil.disk_usage(folder).free:
        raise UserError(
            f"The decoded images need {needed / 1e9:.1f} GB, which {folder.parents[1]} lacks. "
            "Set AL_JAX_CACHE to another folder, or lower data.image_size."
        )
    images = np.lib.format.open_memmap(folder / "images.npy", "w+", np.uint8, shape)
    digests = np.zeros(len(items), np.uint64)

    def decode(row: int) -> None:
        images[row] = image = pixels.decode(items.read(row), target)
        digests[row] = catalogue.digest_of(image)

    problems = catalogue.for_each("Decoding", len(items), decode)
    images.flush()
    rows, items = np.delete(np.arange(len(items)), list(problems)), items.without(problems)
    np.savez(
        folder / "rows.npz",
        rows=rows,
        ids=items.ids,
        labels=items.labels,
        is_test=items.is_test,
        contents=items.contents,
        digests=digests[rows],
    )
    (folder / "about.json").write_text(json.dumps({"format": target, "skipped": items.skipped}))
