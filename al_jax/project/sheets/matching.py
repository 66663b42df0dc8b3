"""Finds the image that each row of a sheet speaks of."""

import functools
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from al_jax.data.catalogue import Catalogue
from al_jax.errors import UserError
from al_jax.project import classes
from al_jax.project.sheets import id_forms
from al_jax.project.sheets.id_forms import plain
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

    def find(self, typed: str, sheet: str = "", loosely: bool = True) -> str:
        """The id that was meant by a path that is longer or shorter, or by a tool's name for it.

        An id in a `sheet` that lies among the images may be from that sheet's own folder.
        """
        if typed in self._present or typed in self._file_hashes:
            return typed
        found = self._beside(typed, sheet) or self._by_path_or_tail(typed)
        if not found and loosely:
            found = self._loosely(typed)
        found = [id for id in found if id in self._present] or found
        if len({self._image(self.file_hash(id)) for id in found}) > 1:
            raise NotFound(f"{typed!r} could be {found[0]} or {found[1]}. Give the whole id.")
        if found:
            return found[0]
        if any(line.startswith(f"{typed}: ") for line in self._items.skipped):
            raise NotFound(f"{typed!r} is unreadable.")
        raise NotFound(f"{typed!r} is an unknown id.{self._mangling(typed)}")

    def has(self, id: str) -> bool:
        return id in self._present

    def likeness(self, text: str) -> int:
        """2 if the text names an image by its file, 1 if by a bare word or number, and else 0."""
        if text in self._present:
            return 1 if text.isdigit() else 2
        is_mangled = not id_forms.REFORMATTED.fullmatch(text) and self._mangling(text)
        if is_mangled or self._by_path_or_tail(text) or self._loosely(text):
            return 2 if id_forms.has_suffix(text) else 1
        return 0

    def _beside(self, typed: str, sheet: str) -> list[str]:
        folder, parent = self._items.source.folder, Path(sheet).parent
        if not (sheet and folder and parent.is_relative_to(folder)):
            return []
        return self._by_path.get(plain(f"{parent.relative_to(folder).as_posix()}/{typed}"), [])

    def _by_path_or_tail(self, typed: str) -> list[str]:
        path = plain(typed)
        return id_forms.sharing_a_tail(path, self._by_name.get(path.rpartition("/")[2], []), plain)

    def _loosely(self, typed: str) -> list[str]:
        for path in id_forms.originals(typed):
            key = id_forms.loose if id_forms.has_suffix(path) else id_forms.loose_stem
            index = self._by_loose_name if key is id_forms.loose else self._by_loose_stem
            wanted = id_forms.loose(path)
            if found := id_forms.sharing_a_tail(
                wanted, index.get(wanted.rpartition("/")[2], []), key
            ):
                return found
        return []

    def _mangling(self, typed: str) -> str:
        """What a spreadsheet seems to have done to an id, and the cure."""
        name = plain(typed).rpartition("/")[2]
        is_garbled = not name.isascii() or "?" in name
        if is_garbled and (original := self._by_garbled_name.get(id_forms.garbled(name))):
            return (
                f" It looks like {original[0]}, opened or saved in the wrong encoding. "
                'Import the sheet as UTF-8 and save it as "CSV UTF-8", or use .xlsx.'
            )
        cure = "Format the id column as text before the ids go in, or use .xlsx."
        if (number := id_forms.as_number(typed)) and (original := self._by_number.get(number)):
            return f" It looks like {original[0]}, which a spreadsheet took for a number. {cure}"
        if id_forms.REFORMATTED.fullmatch(typed):
            return f" A spreadsheet may have taken it for a number or a date. {cure}"
        return ""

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
        return self._grouped(plain)

    @functools.cached_property
    def _by_name(self) -> dict[str, list[str]]:
        return self._grouped(_name)

    @functools.cached_property
    def _by_loose_name(self) -> dict[str, list[str]]:
        return self._grouped(lambda id: id_forms.loose(_name(id)))

    @functools.cached_property
    def _by_loose_stem(self) -> dict[str, list[str]]:
        return self._grouped(lambda id: id_forms.loose_stem(_name(id)))

    @functools.cached_property
    def _by_garbled_name(self) -> dict[str, list[str]]:
        return self._grouped(lambda id: "" if id.isascii() else id_forms.garbled(_name(id)))

    @functools.cached_property
    def _by_number(self) -> dict[str, list[str]]:
        return self._grouped(lambda id: id_forms.as_number(id_forms.stem(_name(id))))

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


def _name(id: str) -> str:
    return plain(id).rpartition("/")[2]
