"""Looks up what each answered row of a sheet is about, and what we had written there."""

import functools
from typing import NamedTuple

from al_jax.data.catalogue import Catalogue
from al_jax.project import classes
from al_jax.project.sheets import matching, sheet_names
from al_jax.project.sheets.sheet import Row, Sheet, refusal
from al_jax.project.store import QUESTIONS, LabelStore, Record


class Written(NamedTuple):
    """A row of a predictions file."""

    file_hash: str
    label: str
    confidence: str
    typicality: str = ""


class Statement(NamedTuple):
    row: Row  # With its exact id, its file hash, and the name of any sheet of ours.
    written: str = ""  # The label that we had put there.

    @property
    def is_audit(self) -> bool:
        return sheet_names.kind_of(self.row.sheet_name) == "audit"


def traced(sheet: Sheet, items: Catalogue, store: LabelStore) -> list[Statement]:
    """Refuses the sheet if any row's image cannot be found."""
    tracer = _Tracer(sheet, items, store)
    return matching.for_each_answer(sheet, tracer.statement)


class _Tracer:
    def __init__(self, sheet: Sheet, items: Catalogue, store: LabelStore) -> None:
        self._sheet, self._store, self._labels = sheet, store, store.labels()
        self._names = matching.Names(items, self._former_ids, self._labels.image)
        self._record = functools.cache(self._find_record)
        self._is_at_predictions_path = store.last_written(sheet.path) == "predictions"

    def statement(self, row: Row) -> Statement:
        if row.file_hash:
            return Statement(row._replace(id=self._names.of_file(row.id, row.file_hash)))
        record = self._record(row.sheet_name) if row.sheet_name else None
        id = (
            row.id
            if record and row.id in record.rows
            else self._names.find(row.id, self._sheet.path)
        )
        row = row._replace(id=id)
        if not row.sheet_name:
            record = self._predictions_behind(row)
        if record and id in record.rows:
            row = row._replace(sheet_name=record.name)
            if record.kind != "predictions":
                return Statement(row._replace(file_hash=record.rows[id]))
            written = Written(*record.rows[id])
            return Statement(row._replace(file_hash=written.file_hash), written.label)

        is_in_predictions = sheet_names.kind_of(row.sheet_name) == "predictions" and not record
        if row.source == "model" or (is_in_predictions and row.source != "given"):
            problem = "holds a guess that this work directory did not make, or a correction of one"
            raise refusal(
                self._sheet.path, [f"{row.place} {problem}. To adopt it, keep only id and label."]
            )
        # An answer is about the image that was asked for, whatever has its name by now.
        return Statement(
            row._replace(file_hash=self._open_questions.get(id) or self._names.file_hash(id))
        )

    def _find_record(self, name: str) -> Record | None:
        return next(self._store.records(sheet_names.kind_of(name), name=name), None)

    def _predictions_behind(self, row: Row) -> Record | None:
        """For a row without its `sheet` column, as al_jax 0.2.0 wrote them all."""
        is_ours = row.source in ("model", "given") or self._is_at_predictions_path
        if not (is_ours or row.confidence):
            return None
        written = [(v, Written(*v.rows[row.id])) for v in self._predictions if row.id in v.rows]
        matches = [
            pair for pair in written if classes.same_number(row.confidence, pair[1].confidence)
        ]
        candidates = matches or (written if is_ours else [])
        unchanged = [v for v, ours in candidates if classes.may_be_same(row.label, ours.label)]
        return next(iter([*unchanged, *(version for version, _ in candidates)]), None)

    @functools.cached_property
    def _predictions(self) -> list[Record]:
        """The newest first."""
        return list(self._store.records("predictions"))[::-1]

    @functools.cached_property
    def _open_questions(self) -> dict[str, str]:
        asked = {id: c for each in self._store.records(*QUESTIONS) for id, c in each.rows.items()}
        return {
            id: file_hash for id, file_hash in asked.items() if not self._labels.label(file_hash)
        }

    def _former_ids(self) -> dict[str, str]:
        predicted = {
            id: row[0] for each in self._predictions[::-1] for id, row in each.rows.items()
        }
        return predicted | self._store.files()
