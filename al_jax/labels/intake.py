"""Takes in what is new in a sheet, and nothing that it has said before."""

import logging
from typing import NamedTuple

from al_jax.data.catalogue import Catalogue
from al_jax.labels import classes, guesses, matching
from al_jax.labels.sheet import Row, Sheet, listed
from al_jax.labels.store import QUESTIONS, Answer, Labels, LabelStore, Record

log = logging.getLogger(__name__)


class News(NamedTuple):
    answers: list[Answer]  # Those that change something.
    said: dict[str, str]  # Every answer of the sheet, by id.
    overtaken: list[str]  # Its old answers that have since been corrected.


def take_in(sheet: Sheet, items: Catalogue, store: LabelStore) -> None:
    with store.transaction() as labels:
        found = news(sheet, items, store)
        store.add(found.answers, sheet.path)
        store.add_record("read", sheet.path, found.said)
    corrected = sum(answer.content in labels.answers for answer in found.answers)
    log.info(
        "Took in %d new answer(s) and %d correction(s).", len(found.answers) - corrected, corrected
    )
    if found.overtaken:
        log.warning(
            "%d row(s) were read before and have been corrected since. The corrections stand:%s",
            *(len(found.overtaken), listed(found.overtaken)),
        )


def news(sheet: Sheet, items: Catalogue, store: LabelStore) -> News:
    labels = store.labels()
    written_as = store.last_written(sheet.path)
    has_guesses = written_as == "predictions" or any(row.source == "model" for row in sheet.rows)
    kinds = ["read", "set_aside", *QUESTIONS]
    if has_guesses or any(row.confidence for row in sheet.rows):
        kinds.append("predictions")
    records = list(store.records(kinds))
    names = matching.Names(items, _former_ids(records, labels))
    rows = matching.identified(sheet, names)
    last_said, written_here = _memory_of(sheet.path, records)
    versions = [record for record in records if record.kind == "predictions"]
    if has_guesses or guesses.has_our_confidences(rows, versions):
        readings = [record for record in records if record.kind == "read"]
        rows = guesses.corrections(sheet, rows, versions, readings)
    said = {row.id: row.label for row in rows}
    copied = _copied(said, records)

    def is_old(row: Row) -> bool:
        if row.id in last_said:
            return classes.same(row.label, last_said[row.id])
        return row.id in copied and row.id not in written_here

    # An answer is about the image that was asked for, whatever has its name by now.
    open_questions = {} if written_as == "set_aside" else _open(records, labels)
    rows = [
        row._replace(content=row.content or open_questions.get(row.id) or names.contents[row.id])
        for row in rows
    ]
    current = {content: answer.label for content, answer in labels.answers.items()}
    fresh = matching.agreed(
        sheet, [row for row in rows if not is_old(row)], lambda row: row.content
    )
    return News(
        [
            Answer(row.content, row.id, row.label)
            for row in fresh
            if not classes.same(row.label, current.get(row.content, ""))
        ],
        said,
        [
            f"{row.place}: {row.id} is {current[row.content]!r}, not {row.label!r}"
            for row in rows
            if is_old(row) and not classes.same(row.label, current.get(row.content, row.label))
        ],
    )


def _former_ids(records: list[Record], labels: Labels) -> dict[str, str]:
    former: dict[str, str] = {}
    for record in records:
        if record.kind == "predictions":
            former |= {id: written[0] for id, written in record.rows.items()}
        elif record.kind in QUESTIONS:
            former |= record.rows
    return former | labels.former_ids


def _open(records: list[Record], labels: Labels) -> dict[str, str]:
    """The content under each id that was asked for and has no answer yet."""
    asked = {
        id: c for record in records if record.kind in QUESTIONS for id, c in record.rows.items()
    }
    return {id: content for id, content in asked.items() if content not in labels.answers}


def _memory_of(path: str, records: list[Record]) -> tuple[dict[str, str], set[str]]:
    """What the file at `path` last said of each id, and the ids that we wrote into it."""
    said: dict[str, str] = {}
    written: set[str] = set()
    for record in records:
        if record.path == path and record.kind == "read":
            said |= record.rows
        elif record.path == path:
            said = {id: label for id, label in said.items() if id not in record.rows}
            written |= record.rows.keys()
    return said, written


def _copied(said: dict[str, str], records: list[Record]) -> set[str]:
    """The ids on which a sheet repeats an earlier one, of which it holds more than half."""
    copied: set[str] = set()
    for record in records:
        if record.kind == "read":
            shared = {
                id for id, label in record.rows.items() if classes.same(label, said.get(id, ""))
            }
            if 2 * len(shared) > len(record.rows):
                copied |= shared
    return copied
