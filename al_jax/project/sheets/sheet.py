"""What every kind of `--labels` gives."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from al_jax.config import Data
from al_jax.data.catalogue import Catalogue
from al_jax.errors import UserError

LISTED = 5
LONGEST_ID = 4096


class Row(NamedTuple):
    place: str  # Such as "line 3".
    id: str  # As it was typed.
    label: str  # Tidied. Blank if unanswered.
    file_hash: str = ""  # Where the row is an image file and not the name of one.
    confidence: str = ""
    source: str = ""
    sheet_name: str = ""  # If the row is from one of our sheets.
    other_text: str = ""  # Where it has text that we do not read, such as "the column notes".


class Sheet(NamedTuple):
    path: str
    rows: list[Row]
    # Several people may have answered for one image. Where they differ, it stays unanswered.
    has_annotators: bool = False
    saved: float | None = None  # When the file was last written. A folder has no such time.
    files: Catalogue | None = None  # The images of a folder of class folders.
    # A file may be handed in again with its old rows, while a mapping says what is meant now.
    is_file: bool = True
    remarks: tuple[str, ...] = ()  # On what it holds besides its rows, for the user.


class Ids(Protocol):
    def has(self, id: str) -> bool:
        """Whether an image has exactly this id."""

    def likeness(self, text: str) -> int:
        """2 if the text names an image by its file, 1 if by a bare word or number, and else 0."""


class Hints(NamedTuple):
    """What helps to read a sheet."""

    ids: Ids | None = None
    column: str | None = None  # The one with the labels, as the user has named it.
    data: Data | None = None  # For a folder of class folders.

    def likeness(self, text: str) -> int:
        return self.ids.likeness(text) if self.ids and 0 < len(text) < LONGEST_ID else 0


def listed(lines: Sequence[str], most: int | None = LISTED) -> str:
    """The first few, on lines of their own."""
    shown = list(lines[:most])
    if len(lines) > len(shown):
        shown.append(f"and {len(lines) - len(shown)} more")
    return "".join(f"\n  {line}" for line in shown)


def refusal(path: str, problems: Sequence[str]) -> UserError:
    detail = f" {problems[0]}" if len(problems) == 1 else listed(problems)
    return UserError(f"Nothing was taken in from {path}:{detail}")
