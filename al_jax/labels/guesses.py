"""Tells the corrections in a predictions file from the guesses that we wrote in it."""

from collections import defaultdict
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
    sheet: Sheet, rows: list[Row], versions: list[Record], readings: list[Record]
) -> list[Row]:
    """The `rows` that a person changed, each with the content that we had classified."""

    def agreement(version: Record) -> tuple[int, int, bool, int]:
        pairs = [(row, Written(*version.rows[row.id])) for row in rows if row.id in version.rows]
        confidences = sum(_same(row.confidence, ours.confidence) for row, ours in pairs)
        # With the confidences deleted, the labels and then the path tell the versions apart.
        labels = 0 if confidences else sum(_same(row.label, ours.label) for row, ours in pairs)
        return confidences, labels, version.path == sheet.path, version.number

    versions = sorted(versions, key=agreement, reverse=True)
    # A row that was corrected in this very file may be changed back to our guess.
    since = versions[0].number if versions else 0
    edited = {id for r in readings if r.path == sheet.path and r.number > since for id in r.rows}
    changed = []
    outcomes: dict[str, list[str]] = defaultdict(list)
    for row in rows:
        written = [Written(*v.rows[row.id]) for v in versions if row.id in v.rows]
        if not written and row.source == "model":
            problem = "holds a guess that this work directory did not make, or a correction of one"
            raise refusal(
                sheet.path, [f"{row.place} {problem}. Keep only id and label to adopt it."]
            )
        if not written:
            changed.append(row)
            continue
        # A row may have been pasted in from another version, whose confidence it then has.
        origins = [ours for ours in written if _same(row.confidence, ours.confidence)]
        written = origins[:1] or written
        outcomes[written[0].label].append(row.label)
        if row.id in edited or not any(_same(row.label, ours.label) for ours in written):
            changed.append(row._replace(content=written[0].content))
    _refuse_wholesale(sheet, outcomes)
    return changed


def _refuse_wholesale(sheet: Sheet, outcomes: dict[str, list[str]]) -> None:
    known = {name.casefold() for name in outcomes}
    for guess, labels in outcomes.items():
        is_renamed = len(set(labels)) == 1 and labels[0].casefold() not in known
        if len(labels) >= WHOLESALE and is_renamed and not _same(guess, labels[0]):
            problem = f"every {guess!r} has become {labels[0]!r}, which would adopt our guesses."
            raise refusal(sheet.path, [f"{problem} Did a spreadsheet reformat it?"])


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
