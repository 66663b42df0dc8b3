"""Tells the corrections in a predictions file from the guesses that we wrote in it."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from al_jax.labels import classes
from al_jax.labels.sheet import Row, Sheet, refusal
from al_jax.labels.store import Record

# A class that changes in this many rows, and in all of its rows, was not corrected by eye.
WHOLESALE = 5


class Written(NamedTuple):
    content: str
    label: str
    confidence: str


def corrections(
    sheet: Sheet, rows: list[Row], versions: list[Record], corrected_before: Collection[str]
) -> list[Row]:
    """The `rows` that a person changed, each with the content that we had classified."""

    def agreement(version: Record) -> tuple[int, int, bool, int]:
        pairs = [(row, Written(*version.rows[row.id])) for row in rows if row.id in version.rows]
        confidences = sum(_same(row.confidence, ours.confidence) for row, ours in pairs)
        # With the confidences deleted, the path or else the labels tell the versions apart.
        here = version.path == sheet.path
        labels = 0 if confidences else sum(_same(row.label, ours.label) for row, ours in pairs)
        return confidences, labels, here, version.number

    versions = sorted(versions, key=agreement, reverse=True)
    changed, foreign = list[Row](), list[Row]()
    outcomes: dict[str, list[str]] = defaultdict(list)
    for row in rows:
        written = [Written(*v.rows[row.id]) for v in versions if row.id in v.rows]
        # A row may have been pasted in from another version, whose confidence it then has.
        origin = [ours for ours in written if _same(row.confidence, ours.confidence)][:1]
        if not written:
            (foreign if row.source == "model" else changed).append(row)
            continue
        ours = (origin or written)[0]
        outcomes[ours.label].append(row.label)
        is_ours = any(_same(row.label, other.label) for other in origin or written)
        if not is_ours or row.id in corrected_before:
            changed.append(row._replace(content=ours.content))
    if foreign:
        problem = "holds a guess that this work directory did not make, or a correction of one."
        raise refusal(
            sheet.path, [f"{foreign[0].place} {problem} Keep only id and label if it is right."]
        )
    known = {name.casefold() for name in outcomes}
    for guess, labels in outcomes.items():
        is_renamed = len(set(labels)) == 1 and labels[0].casefold() not in known
        if len(labels) >= WHOLESALE and is_renamed and not _same(guess, labels[0]):
            problem = (
                f"every {guess!r} has become {labels[0]!r}, which would make labels of guesses."
            )
            raise refusal(sheet.path, [f"{problem} Did a spreadsheet reformat it?"])
    return changed


def has_our_confidences(rows: list[Row], versions: list[Record]) -> bool:
    """A label sheet may have a confidence column of its author's own."""

    def matches(version: Record) -> int:
        known = (row for row in rows if row.id in version.rows)
        return sum(
            _same(row.confidence, Written(*version.rows[row.id]).confidence) for row in known
        )

    return any(2 * matches(version) > len(rows) for version in versions)


def _same(typed: str, ours: str) -> bool:
    """Spreadsheets drop leading zeros, and some write decimal commas."""
    try:
        return classes.same(typed, ours) or float(typed.replace(",", ".")) == float(ours)
    except ValueError:
        return False
