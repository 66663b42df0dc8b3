"""Takes in the answers of a sheet, but none that it has given before and no guess of ours."""

import collections
import logging
import math
import time
from collections.abc import Callable
from typing import NamedTuple

from al_jax.data.catalogue import Catalogue
from al_jax.project import classes
from al_jax.project.classes import SKIP
from al_jax.project.sheets import matching, origins
from al_jax.project.sheets.origins import Statement
from al_jax.project.sheets.sheet import Row, Sheet, listed, refusal
from al_jax.project.state import Answer, Labels
from al_jax.project.store import QUESTIONS, LabelStore, Record

log = logging.getLogger(__name__)
# If this many of our guesses of a class, and this share of them, have become one new class, they
# were replaced all at once, and not corrected by eye.
REPLACED_COUNT, REPLACED_SHARE = 5, 0.8


class LabelChanges(NamedTuple):
    """What some answers changed. The labels are by id."""

    added: dict[str, str]
    corrected: dict[str, str]
    new_classes: list[str]

    def then(self, later: "LabelChanges") -> "LabelChanges":
        new_classes = [*self.new_classes, *later.new_classes]
        return LabelChanges(self.added | later.added, self.corrected | later.corrected, new_classes)


def take_in(sheet: Sheet, items: Catalogue, store: LabelStore) -> LabelChanges:
    with store.transaction() as labels:
        statements = origins.traced(sheet, items, store)
        if sheet.is_file:
            fresh, repeated = _sorted_out(sheet, statements, store)
            _record_reading(sheet, statements, store)
        else:
            fresh = [row._replace(label=labels.current_name(row.label)) for row, _ in statements]
            repeated = []
        rows = matching.one_row_per_image(sheet, fresh, lambda row: labels.image(row.file_hash))
        rows = [row for row in rows if not classes.same(row.label, labels.label(row.file_hash))]
        audit = {each.row.file_hash for each in statements if each.is_audit}
        given = min(sheet.saved or math.inf, time.time())
        answers = [Answer(r.file_hash, r.id, r.label, r.file_hash in audit, given) for r in rows]
        store.add(answers, sheet.path)
    _describe(sheet, rows, repeated, labels)
    if measuring := sum(a.audit or labels.image(a.file_hash) in labels.reserved for a in answers):
        log.info(
            "%d of them are for the audit, and will measure the model, not teach it.", measuring
        )
    stored = store.labels()
    return LabelChanges(
        {row.id: stored.label(row.file_hash) for row in rows if not labels.label(row.file_hash)},
        {row.id: stored.label(row.file_hash) for row in rows if labels.label(row.file_hash)},
        [name for name in stored.classes if name not in labels.classes],
    )


def unread(sheet: Sheet, items: Catalogue, store: LabelStore) -> list[Row]:
    """The rows that say something that the store does not have."""
    fresh, _ = _sorted_out(sheet, origins.traced(sheet, items, store), store)
    label = store.labels().label
    return [row for row in fresh if not classes.same(row.label, label(row.file_hash))]


def _sorted_out(
    sheet: Sheet, statements: list[Statement], store: LabelStore
) -> tuple[list[Row], list[Row]]:
    """The new answers and the repeated ones, under their classes' present names."""
    labels, ever_given = store.labels(), store.labels_ever_given()
    last_said = _last_said(sheet, statements, store)
    _refuse_spreadsheet_changes(sheet, statements, labels)
    fresh: list[Row] = []
    repeated: list[Row] = []
    for statement in statements:
        row, image = statement.row, labels.image(statement.row.file_hash)
        here, anywhere = last_said(row)
        # A row that was corrected in this very file may be changed back to our guess.
        if classes.may_be_same(row.label, statement.written):
            if not here:
                continue
            row = row._replace(label=statement.written)
        # A copy that was saved before the image's present answer was given cannot correct that.
        present = labels.answers.get(image)
        is_older = bool(present and sheet.saved and sheet.saved < present.time)
        is_old_copy = is_older and (image, row.label.casefold()) in ever_given
        is_repeat = is_old_copy or classes.same(row.label, anywhere if here is None else here)
        (repeated if is_repeat else fresh).append(
            row._replace(label=labels.current_name(row.label))
        )
    return fresh, repeated


def _key(sheet: Sheet, row: Row) -> str:
    """What a row is remembered by. A file in a class folder changes its name when it is moved."""
    return row.file_hash if sheet.files else row.id


def _last_said(
    sheet: Sheet, statements: list[Statement], store: LabelStore
) -> Callable[[Row], tuple[str | None, str]]:
    """What a row said when this file was last read, and when any copy of our sheet was."""
    image = store.labels().image
    here: dict[str, Record] = {}
    anywhere: dict[tuple[str, str], str] = {}
    for reading in store.records("read"):
        if reading.path == sheet.path:
            here[reading.name] = reading._replace(
                rows={image(k): v for k, v in reading.rows.items()}
            )
        if reading.name:
            anywhere |= {(reading.name, id): label for id, label in reading.rows.items()}

    if own := here.get(""):
        # Saving a sheet of one's own again, with nothing new in it, is saying it again.
        is_saved_again = own.saved is not None and own.saved != sheet.saved
        if is_saved_again and own.rows == _said(sheet, statements).get(""):
            own.rows.clear()
        # An image that has been asked for since is being answered anew.
        for question in store.records(*QUESTIONS, "set_aside", after=own.number):
            for id, file_hash in question.rows.items():
                own.rows.pop(image(file_hash) if sheet.files else id, None)

    def look_up(row: Row) -> tuple[str | None, str]:
        reading = here.get(row.sheet_name)
        said_here = reading.rows.get(image(_key(sheet, row)), "") if reading else None
        return said_here, anywhere.get((row.sheet_name, row.id), "")

    return look_up


def _said(sheet: Sheet, statements: list[Statement]) -> dict[str, dict[str, str]]:
    """The labels that are not as we wrote them, by the name of our sheet or by "" for others."""
    said: dict[str, dict[str, str]] = {each.row.sheet_name: {} for each in statements}
    for row, written in statements:
        if not classes.may_be_same(row.label, written):
            said[row.sheet_name][_key(sheet, row)] = row.label
    return said


def _record_reading(sheet: Sheet, statements: list[Statement], store: LabelStore) -> None:
    for name, rows in _said(sheet, statements).items():
        store.add_record(Record("read", sheet.path, rows, name, sheet.saved))


def _refuse_spreadsheet_changes(sheet: Sheet, statements: list[Statement], labels: Labels) -> None:
    """Reformatting, or find and replace, makes new classes and would turn guesses into labels."""
    known = {name.casefold() for name in labels.classes}
    changes = collections.defaultdict(list)
    for row, written in statements:
        if not classes.same(row.label, written):
            changes[written, row.label].append(row)
    guesses = collections.Counter(each.written for each in statements)
    for (written, label), rows in changes.items():
        is_known = labels.current_name(label).casefold() in known
        meant = [name for name in labels.classes if classes.may_be_same(label, name)]
        if classes.may_be_same(label, written):
            is_mangled = any(not classes.same(name, written) for name in meant)
        else:
            is_mangled = bool(meant) and not is_known
        if is_mangled:
            original = next((name for name in meant if not classes.same(name, label)), written)
            problem = f"{label!r} looks like the class {original!r}, reformatted by a spreadsheet."
            cure = (
                "Format the label column as text. If it is a class of its own, rename one of them."
            )
            raise refusal(sheet.path, [f"{rows[0].place}: {problem} {cure}"])
        is_most = len(rows) >= max(REPLACED_COUNT, REPLACED_SHARE * guesses[written])
        if written and is_most and not (is_known or meant or label == SKIP):
            problem = f"{len(rows)} guesses of {written!r} have become {label!r}."
            cure = "Rename the class on the page or, if you checked them, keep only id and label."
            raise refusal(sheet.path, [f"{problem} That would make labels of guesses. {cure}"])


def _describe(sheet: Sheet, taken: list[Row], repeated: list[Row], before: Labels) -> None:
    changed = [
        f"{row.id}: {before.label(row.file_hash)!r} is now {row.label!r}"
        for row in taken
        if before.label(row.file_hash)
    ]
    log.info(
        "Took in %d new answer(s) and %d correction(s) from %s.%s",
        *(len(taken) - len(changed), len(changed), sheet.path, listed(changed, None)),
    )
    if new := classes.describe_new([row.label for row in taken], before.classes):
        log.info("New class(es):%s", listed(new, None))
    overtaken = [
        f"{row.place}: {row.id} is {present!r}, not {row.label!r}"
        for row in repeated
        if (present := before.label(row.file_hash)) and not classes.same(row.label, present)
    ]
    if overtaken:
        log.warning(
            "%d row(s) were read before and have been corrected since. The corrections stand, "
            "unless you give these in a new sheet:%s",
            *(len(overtaken), listed(overtaken)),
        )
