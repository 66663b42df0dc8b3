"""What every kind of `--labels` gives."""

from collections.abc import Sequence
from typing import NamedTuple

from al_jax.errors import UserError

LISTED = 5


class Row(NamedTuple):
    place: str  # Such as "line 3".
    id: str  # As it was typed.
    label: str  # Tidied. Blank if unanswered.
    content: str = ""  # Where the row is an image file and not the name of one.
    confidence: str = ""
    source: str = ""


class Sheet(NamedTuple):
    path: str
    rows: list[Row]
    # Several people may have answered for one image. Where they differ, it stays unanswered.
    has_annotators: bool = False


def listed(lines: Sequence[str]) -> str:
    """The first few, on lines of their own."""
    more = [f"and {len(lines) - LISTED} more"] * (len(lines) > LISTED)
    return "".join(f"\n  {line}" for line in [*lines[:LISTED], *more])


def refusal(path: str, problems: Sequence[str]) -> UserError:
    detail = f" {problems[0]}" if len(problems) == 1 else listed(problems)
    return UserError(f"Nothing was taken in from {path}:{detail}")
