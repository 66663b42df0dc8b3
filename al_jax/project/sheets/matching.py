"""Finds the image that each row of a sheet speaks of."""

import functools
import logging
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TypeVar

from al_jax.data.catalogue import Catalogue
from al_jax.errors import UserError
from al_jax.project import classes
from al_jax.project.sheets.sheet import Row, Sheet, listed, refusal

log = logging.getLogger(__name__)
T = TypeVar("T")


class NotFound(UserError):
    """An id or a file is not exactly one image of the data."""


class Names:
    """The ids of a catalogue, and those of images that have moved or gone.

    `former` gives the file hash of each of the latter, and `image` the image of a file hash.
    """

    def __init__(
        self,
        items: Catalogue,
        former: Callable[[], dict[str, str]] = dict,
        image: Callable[[str], str] = str,
    ) -> None:
        self._items, self._former, self._image = items, former, image
        ids = items.ids.astype(str).tolist()
        self._present = dict(zip(ids, items.file_hashes.tolist(), strict=True))

    def file_hash(self, id: str) -> str:
        return self._present.get(id) or self._file_hashes[id]

    def find(self, typed: str) -> str:
        """The id that was meant, whatever the slashes, or from a longer path or a bare name."""
        if typed in self._present or typed in self._file_hashes:
            return typed
        path, folder = _plain(typed), self._items.source.folder
        below = f"/{path}".split(f"/{_plain(folder.name)}/") if folder else [path]
        tails = [f"/{_plain(folder.name)}/".join(below[n:]) for n in range(1, len(below)) if folder]
        found = next(filter(None, map(self._by_path.get, [path, *tails])), None)
        found = found or self._by_name.get(path, [])
        found = [id for id in found if id in self._present] or found
        if len({self._image(self.file_hash(id)) for id in found}) > 1:
            raise NotFound(f"{typed!r} could be {found[0]} or {found[1]}. Give the whole id.")
        if not found:
            unreadable = any(line.startswith(f"{typed}: ") for line in self._items.skipped)
            raise NotFound(f"{typed!r} is {'unreadable' if unreadable else 'an unknown id'}.")
        return found[0]

    def of_file(self, path: str, file_hash: str) -> str:
        """The id of the image that a file is a copy of."""
        if self._present.get(path) == file_hash:
            return path
        if not (ids := self._by_image.get(self._image(file_hash))):
            raise NotFound(f"this is no copy of an image in {self._items.name}.")
        return next((id for id in ids if id in self._present), ids[0])

    @functools.cached_property
    def _file_hashes(self) -> dict[str, str]:
        return self._former() | self._present

    def _grouped(self, key: Callable[[str], str]) -> dict[str, list[str]]:
        groups = defaultdict(list)
        for id in self._file_hashes:
            groups[key(id)].append(id)
        return dict(groups)

    @functools.cached_property
    def _by_path(self) -> dict[str, list[str]]:
        return self._grouped(_plain)

    @functools.cached_property
    def _by_name(self) -> dict[str, list[str]]:
        return self._grouped(lambda id: _plain(id).rpartition("/")[2])

    @functools.cached_property
    def _by_image(self) -> dict[str, list[str]]:
        return self._grouped(lambda id: self._image(self._file_hashes[id]))


def for_each_answer(sheet: Sheet, look_up: Callable[[Row], T]) -> list[T]:
    """`look_up` of each row that has a label. Those that are not found refuse the sheet."""
    found, problems = [], []
    for row in sheet.rows:
        try:
            if row.label:
                found.append(look_up(row))
        except NotFound as error:
            problems.append(f"{row.place}: {error}")
    if problems:
        raise refusal(sheet.path, problems)
    return found


def one_row_per_image(
    sheet: Sheet, rows: Iterable[Row], image_of: Callable[[Row], str]
) -> list[Row]:
    """One row for each image. Rows that differ refuse the sheet, or if by annotators, the image."""
    first: dict[str, Row] = {}
    disputes = {}
    for row in rows:
        other = first.setdefault(image_of(row), row)
        if not classes.same(row.label, other.label):
            image = row.id if row.id == other.id else f"{other.id} and its copy {row.id}"
            said = f"{other.place} says {other.label!r} and {row.place} says {row.label!r}"
            disputes[image_of(row)] = f"{said} for {image}."
    if disputes and not sheet.has_annotators:
        raise refusal(sheet.path, list(disputes.values()))
    if disputes:
        lines = list(disputes.values())
        log.warning("Left out %d image(s) whose answers disagree:%s", len(lines), listed(lines))
    return [row for image, row in first.items() if image not in disputes]


def _plain(path: str) -> str:
    """macOS stores accents apart from their letters, and Windows turns the slashes."""
    return unicodedata.normalize("NFC", path.strip().replace("\\", "/")).removeprefix("./")
