"""Decodes a source once, in parallel, into a memory-mapped array in the cache."""

import dataclasses
import hashlib
import json
import logging
import os
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from tqdm import tqdm

from al_jax.data import pixels
from al_jax.data.pixels import PixelFormat
from al_jax.data.source import Source
from al_jax.errors import UserError
from al_jax.files import cache_folder, content_key

log = logging.getLogger(__name__)
# Raise this when decoding changes, so that older caches are not used.
VERSION = 1
CHUNK = 64


@dataclasses.dataclass(frozen=True)
class Decoded:
    """Every image of a source. The other arrays have one entry for each row of `images`."""

    images: np.ndarray
    format: PixelFormat
    ids: np.ndarray
    labels: np.ndarray
    is_test: np.ndarray
    readable: np.ndarray
    digests: np.ndarray  # uint64, of the pixels.


def load(kind: Any, name: str, wanted: int | PixelFormat | None) -> Decoded:
    """The source `name`, in the `wanted` format, or at that side, or as suits its images."""
    folder = cache_folder("datasets") / content_key(VERSION, name, kind.signature(name), wanted)
    if not folder.exists():
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                _build(kind, name, wanted, folder)
    about = json.loads((folder / "about.json").read_bytes())
    if skipped := about["skipped"]:
        listed = "".join(f"\n  {line}" for line in skipped[:10])
        rest = f"\n  The rest are listed in {folder / 'about.json'}." if len(skipped) > 10 else ""
        log.warning("Skipped %d unreadable image(s):%s%s", len(skipped), listed, rest)
    with np.load(folder / "rows.npz") as rows:
        return Decoded(np.load(folder / "images.npy", "r"), PixelFormat(*about["format"]), **rows)


def _build(kind: Any, name: str, wanted: int | PixelFormat | None, folder: Path) -> None:
    partial = folder.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    (partial / "scratch").mkdir(parents=True)
    try:
        _decode_all(kind.open_source(name, partial / "scratch"), name, wanted, partial)
        shutil.rmtree(partial / "scratch")
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _decode_all(source: Source, name: str, wanted: int | PixelFormat | None, folder: Path) -> None:
    pixels.allow_large_images()
    count = len(source.ids)
    problems: dict[int, str] = {}

    def each_image(label: str, work: Callable[[int], None]) -> None:
        def attempt(first: int) -> int:
            rows = range(first, min(first + CHUNK, count))
            for row in rows:
                try:
                    if row not in problems:
                        work(row)
                except pixels.UNREADABLE as error:
                    problems[row] = f"{source.ids[row]}: {error}"
            return len(rows)

        with (
            ThreadPoolExecutor(os.cpu_count()) as pool,
            tqdm(desc=label, total=count, unit="image", delay=1, leave=False, disable=None) as bar,
        ):
            for done in pool.map(attempt, range(0, count, CHUNK)):
                bar.update(done)

    def readable() -> np.ndarray:
        mask = ~np.isin(np.arange(count), list(problems))
        if not (mask & ~source.is_test).any():
            first = "".join(f" {problems[row]}." for row in sorted(problems)[:1])
            raise UserError(f"{name} has no readable training images.{first}")
        return mask

    descriptions = np.zeros((count, 4))

    def describe(row: int) -> None:
        descriptions[row] = pixels.describe(source.read(row))

    each_image("Reading", describe)
    known = descriptions[readable() & ~source.is_test]
    target = wanted if isinstance(wanted, PixelFormat) else pixels.common_format(known, wanted)

    shape = (count, target.side, target.side, target.channels)
    # Writing to a memory map on a full disk kills the process without a word.
    if (needed := np.prod(shape)) > shutil.disk_usage(folder).free:
        raise UserError(
            f"The decoded images need {needed / 1e9:.1f} GB, which {folder.parent} lacks. "
            "Set AL_JAX_CACHE to another folder, or lower data.image_size."
        )
    images = np.lib.format.open_memmap(folder / "images.npy", "w+", np.uint8, shape)
    digests = np.zeros(count, np.uint64)

    def decode(row: int) -> None:
        images[row] = image = pixels.decode(source.read(row), target)
        digests[row] = int.from_bytes(hashlib.sha256(image.tobytes()).digest()[:8])

    each_image("Decoding", decode)
    images.flush()
    np.savez(
        folder / "rows.npz",
        ids=source.ids,
        labels=source.labels,
        is_test=source.is_test,
        readable=readable(),
        digests=digests,
    )
    skipped = [problems[row] for row in sorted(problems)]
    (folder / "about.json").write_text(json.dumps({"format": target, "skipped": skipped}, indent=1))
