"""The readable items of a source, each named by a hash of its content."""

import dataclasses
import hashlib
import json
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from al_jax import parallel
from al_jax.data import image_files, pixels
from al_jax.data.image_files import Decoding
from al_jax.data.source import Raw, Source
from al_jax.errors import UserError
from al_jax.utils.cache import DAMAGE, cache_folder
from al_jax.utils.files import content_key, stamp, write_atomically
from al_jax.utils.progress import progress_bar

log = logging.getLogger(__name__)
# Raise this when reading or decoding changes, so that older caches are not used.
VERSION = 3
CHUNK = 64
# The description of an item that has no pixels.
EMBEDDED = (0, False, np.inf, -np.inf, False)


class FileChanged(ValueError):
    pass


@dataclasses.dataclass(frozen=True)
class Catalogue:
    """Each array has one entry for each item."""

    name: str
    source: Source
    rows: np.ndarray  # In the source.
    file_hashes: np.ndarray  # 32 hex digits.
    descriptions: np.ndarray  # Of the dtype `pixels.DESCRIPTION`.
    skipped: list[str]  # Each item that was left out, with the reason.
    decoding: Decoding

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def ids(self) -> np.ndarray:
        return self.source.ids[self.rows]

    @property
    def labels(self) -> np.ndarray:
        return self.source.labels[self.rows]

    @property
    def is_test(self) -> np.ndarray:
        return self.source.is_test[self.rows]

    @property
    def tests_on_validation(self) -> bool:
        return self.source.tests_on_validation

    @property
    def has_images(self) -> bool:
        return not self.source.is_embedded

    def common_format(self, side: int | None) -> pixels.PixelFormat:
        """What suits its training images."""
        return pixels.common_format(self.descriptions[~self.is_test], side, self.decoding.channels)

    def rows_by_id(self) -> dict[str, int]:
        return {id: row for row, id in enumerate(self.ids.astype(str).tolist())}

    def read(self, row: int) -> Raw:
        return self.source.read(int(self.rows[row]))

    def read_as_listed(self, row: int) -> Raw:
        """A file's bytes, which are those that its entry in `file_hashes` names.

        Raises:
          FileChanged: The file has been replaced or edited since it was listed.
        """
        if not isinstance(raw := self.read(row), Path):
            return raw
        content = raw.read_bytes()
        if file_hash_of(content) != self.file_hashes[row]:
            raise FileChanged("it changed while al_jax was running")
        return content

    def take(self, index: np.ndarray) -> "Catalogue":
        parts = self.rows[index], self.file_hashes[index], self.descriptions[index]
        return Catalogue(self.name, self.source, *parts, self.skipped, self.decoding)

    def without(self, problems: dict[int, str]) -> "Catalogue":
        """Moves the rows in `problems` to the skipped. Some training item must remain."""
        ids = self.ids
        lines = (f"{ids[row]}: {problems[row]}" for row in sorted(problems))
        # A name that is not UTF-8 could not be printed or sent to the page as it is.
        skipped = [
            *self.skipped,
            *(line.encode(errors="backslashreplace").decode() for line in lines),
        ]
        kept = self.take(np.delete(np.arange(len(self)), list(problems)))
        if not len(kept) or (kept.is_test.all() and not self.is_test.all()):
            first = "".join(f" {line}." for line in skipped[:1])
            raise UserError(f"{self.name} has no readable images.{first}")
        return dataclasses.replace(kept, skipped=skipped)


def of(name: str, source: Source, decoding: Decoding) -> Catalogue:
    """Files are read again only if their size or times have changed."""
    count = len(source.ids)
    entries: list[Any] = [["", *EMBEDDED]] * count

    def inspect(row: int) -> None:
        raw = source.read(row)
        if source.is_embedded:
            raw = np.asarray(raw, np.float32)
            if not np.isfinite(raw).all():
                raise ValueError("it has NaN or infinite values")
        # Describing first refuses a file that is past the limits before it is read in full.
        about = EMBEDDED if source.is_embedded else pixels.describe(raw, decoding)
        entries[row] = [file_hash_of(raw), *about]

    if source.folder is None:
        problems = for_each("Reading", count, inspect, threads=1)
    else:
        index = cache_folder("files") / f"{content_key(VERSION, str(source.folder), decoding)}.json"
        known = _read_index(index)
        stamps = [stamp(f"{source.folder}/{path}") for path in source.ids.tolist()]
        entries = [known.get(key, blank) for key, blank in zip(stamps, entries, strict=True)]
        new = [row for row in range(count) if not entries[row][0]]
        failures = for_each("Reading", len(new), lambda position: inspect(new[position]))
        problems = {new[position]: reason for position, reason in failures.items()}
        if len(new) > len(problems):
            fresh = {key: entry for key, entry in zip(stamps, entries, strict=True) if entry[0]}
            write_atomically(index, json.dumps(fresh).encode())
    file_hashes = np.array([entry[0] for entry in entries], "U32")
    descriptions = np.array([tuple(entry[1:]) for entry in entries], pixels.DESCRIPTION)
    if reduced := descriptions["is_reduced"].sum():
        log.info(
            "%d TIFF(s) hold a stack or more than three channels. Depth is shown by its maximum, "
            "other stacks by their middle plane, and channels are averaged into three unless "
            "--config.data.channels names some.",
            reduced,
        )
    items = Catalogue(name, source, np.arange(count), file_hashes, descriptions, [], decoding)
    return items.without(problems)


def _read_index(path: Path) -> dict[str, list]:
    try:
        entries = json.loads(path.read_bytes())
        return entries if all(len(entry) == 1 + len(EMBEDDED) for entry in entries.values()) else {}
    except (*DAMAGE, AttributeError):
        return {}


def file_hash_of(raw: Raw) -> str:
    """Labels are stored under this name, so it must never change."""
    if isinstance(raw, Path):
        with raw.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    data = raw if isinstance(raw, bytes) else repr(raw.shape).encode() + raw.tobytes()
    return hashlib.sha256(data).hexdigest()[:32]


def pixel_hash_of(array: np.ndarray) -> int:
    """64 bits that tell whether two decoded images are the same."""
    return int.from_bytes(hashlib.sha256(array.tobytes()).digest()[:8])


def for_each(
    label: str, count: int, work: Callable[[int], None], threads: int | None = None
) -> dict[int, str]:
    """Calls `work` on each row, and returns the reason for each that could not be read."""
    problems: dict[int, str] = {}

    def attempt(first: int) -> int:
        rows = range(first, min(first + CHUNK, count))
        for row in rows:
            try:
                work(row)
            except image_files.UNREADABLE as error:
                problems[row] = str(error)
        return len(rows)

    with (
        ThreadPoolExecutor(threads or parallel.cores()) as pool,
        progress_bar(label, count, "image", delay=1) as bar,
    ):
        for done in pool.map(attempt, range(0, count, CHUNK)):
            bar.update(done)
    return problems


def report(name: str, skipped: Sequence[str], unused: Sequence[str]) -> None:
    """Names what a source holds, but does not give."""
    if unused:
        more = f" and {len(unused) - 10} more" if len(unused) > 10 else ""
        log.warning("Not used from %s: %s%s.", name, ", ".join(unused[:10]), more)
    if not skipped:
        return
    listed = "".join(f"\n  {line}" for line in skipped[:10])
    if len(skipped) > 10:
        path = cache_folder("skipped") / f"{content_key(skipped)}.txt"
        write_atomically(path, "\n".join(skipped).encode())
        listed += f"\n  All of them are listed in {path}."
    log.warning("Skipped %d unreadable image(s):%s", len(skipped), listed)
