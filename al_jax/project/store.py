"""The append-only record of answers, of the sheets that were written and read, and of the files."""

import collections
import contextlib
import itertools
import json
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from al_jax.errors import UserError
from al_jax.project import schema
from al_jax.project.classes import Spellings
from al_jax.project.state import RENAME, UNDO, Action, Answer, Labels
from al_jax.utils.files import database

# The kinds of sheet in which we ask for answers.
QUESTIONS = ("queries", "audit")


class Record(NamedTuple):
    """A sheet that we wrote or read.

    | `kind` | `rows`, by id |
    | "queries", "audit", "set_aside" | The file hash |
    | "released" | The file hash of an image that is no longer reserved for the audit |
    | "predictions" | The file hash, label, confidence and typicality |
    | "read" | The label that was read. For a folder of class folders, by file hash |
    """

    kind: str
    path: str
    rows: dict[str, Any]
    name: str = ""  # What we wrote in its `sheet` column.
    saved: float | None = None  # When a file that we read had last been saved.
    number: int = 0


class LabelStore:
    """Any number of threads and processes may share the file. A write is on disk on return.

    The methods that write are for use inside a `transaction`.
    """

    def __init__(self, path: Path, must_exist: bool = False) -> None:
        self.path, self._lock = path, threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._labels = Labels()
        with self._connected() as connection:
            found = schema.format_of(connection)
            if must_exist and not found:
                raise UserError(
                    f"The labels are gone: {path} is empty or was deleted. Restore it from a "
                    "backup, or start again in a new work directory."
                )
            if found > schema.FORMAT:
                raise UserError(f"{path} has format {found}. Upgrade al_jax.")
            if found < schema.FORMAT:
                schema.upgrade(connection)

    @contextlib.contextmanager
    def transaction(self) -> Iterator[Labels]:
        """Holds off other writers. What is added inside is stored whole or not at all."""
        with self._connected() as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            self._catch_up()
            yield self._labels

    def labels(self) -> Labels:
        """Inside a transaction, as they stood when it began."""
        with self._connected() as connection:
            if not connection.in_transaction:
                with connection:
                    connection.execute("BEGIN")
                    self._catch_up()
            return self._labels

    def add(
        self,
        answers: Sequence[Answer],
        origin: str,
        tab: str | None = None,
        undoes: int | None = None,
    ) -> int:
        """Stores one action and returns its number.

        Labels take the letter case of their class, unless they replace all of its labels.
        """
        labels, audit, now = self._labels, self._labels.audit, time.time()
        replaced = collections.Counter(labels.label(answer.file_hash) for answer in answers)
        staying = [n for n in labels.classes if labels.counts[n] > replaced[n]]
        spelling = Spellings(staying if origin in (RENAME, UNDO) else [*staying, *labels.named])
        ((action,),) = self._query("SELECT coalesce(max(number), 0) + 1 FROM answers")
        rows = []
        for file_hash, id, label, is_audit, given in answers:
            is_audit = is_audit or labels.image(file_hash) in audit
            rows.append((file_hash, id, spelling(label), is_audit, given or now))
        self._insert(
            "answers (content, id, label, audit, given, action, origin, tab, undoes)",
            [(*row, action, origin, tab, undoes) for row in rows],
        )
        return action

    def labels_ever_given(self) -> set[tuple[str, str]]:
        """Each image with each label that it has had, casefolded."""
        image, pairs = self.labels().image, self._query("SELECT content, label FROM answers")
        return {(image(file_hash), label.casefold()) for file_hash, label in pairs}

    def add_record(self, record: Record) -> None:
        """Notes a sheet, unless that repeats the last note on its path."""
        row = record.kind, record.path, schema.packed(record.rows), record.name, record.saved
        columns = "kind, path, rows, name, saved"
        last = f"SELECT {columns} FROM sheets WHERE path = ? ORDER BY number DESC LIMIT 1"
        if not record.path or self._query(last, record.path) != [row]:
            self._insert(f"sheets ({columns})", [row])

    def records(self, *kinds: str, name: str | None = None, after: int = 0) -> Iterator[Record]:
        """The oldest first."""
        found = self._query(
            "SELECT kind, path, rows, name, saved, number FROM sheets WHERE number > ? AND "
            f"name = coalesce(?, name) AND kind IN ({','.join('?' * len(kinds))}) ORDER BY number",
            *(after, name, *kinds),
        )
        return (
            Record(kind, path, schema.unpacked(rows), *rest) for kind, path, rows, *rest in found
        )

    def last_written(self, path: str) -> str | None:
        """The kind of the sheet that we last wrote at `path`."""
        query = "SELECT kind FROM sheets WHERE path = ? AND kind != 'read' ORDER BY number DESC"
        return next((kind for (kind,) in self._query(query, path)), None)

    def files(self) -> dict[str, str]:
        """The file hash that was last seen under each id that the pool has ever had."""
        return dict(self._query("SELECT id, content FROM files"))

    def listing(self) -> str | None:
        """The fingerprint that `set_files` was last given."""
        return next((text for (text,) in self._query("SELECT fingerprint FROM listing")), None)

    def set_files(self, files: dict[str, str], fingerprint: str) -> None:
        self._insert("files", list(files.items()), "OR REPLACE")
        self._query("DELETE FROM listing")
        self._insert("listing", [(fingerprint,)])

    def pixels(self) -> list[tuple[str, str]]:
        """Each file hash with each pixel hash that it has had, in the order first seen."""
        return self._query("SELECT content, digest FROM pixels ORDER BY rowid")

    def add_pixels(self, pairs: Iterable[tuple[str, str]]) -> None:
        self._insert("pixels", list(pairs), "OR IGNORE")

    def add_links(self, aliases: dict[str, str], edited_from: dict[str, str]) -> None:
        """Updates those two fields of `Labels`."""
        rows = [("alias", *pair) for pair in aliases.items()]
        rows += [("edit", *pair) for pair in edited_from.items()]
        self._insert("links (kind, content, image)", rows)

    def name_classes(self, names: Sequence[str]) -> None:
        """Sets `Labels.named`, unless these are the names that were last given."""
        last = self._query("SELECT content FROM links WHERE kind = 'classes' ORDER BY number")[-1:]
        if [json.loads(text) for (text,) in last] != [list(names)]:
            self._insert("links (kind, content, image)", [("classes", json.dumps(names), "")])

    def _query(self, statement: str, *values: Any) -> list[Any]:
        with self._connected() as connection:
            return connection.execute(statement, values).fetchall()

    def _insert(self, table: str, rows: Sequence[tuple], on_conflict: str = "") -> None:
        assert self._connection, "Write inside a transaction."
        if rows:
            marks = ",".join("?" * len(rows[0]))
            self._connection.executemany(
                f"INSERT {on_conflict} INTO {table} VALUES ({marks})", rows
            )

    @contextlib.contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            if self._connection:
                yield self._connection
                return
            try:
                with contextlib.closing(database(self.path)) as self._connection:
                    # Unlike FULL, this also syncs the journal's removal, which is the commit.
                    self._connection.execute("PRAGMA synchronous = EXTRA")
                    yield self._connection
            except sqlite3.DatabaseError as error:
                raise UserError(f"Cannot use the labels in {self.path}: {error}.") from error
            finally:
                self._connection = None

    def _catch_up(self) -> None:
        """Applies what has been logged since. A new link changes what the whole log means."""
        ((last_link,),) = self._query("SELECT coalesce(max(number), 0) FROM links")
        labels = self._labels if last_link == self._labels.version[2] else self._linked(last_link)
        last_answer, last_sheet, _ = labels.version
        rows = self._query(
            "SELECT action, origin, tab, undoes, number, content, id, label, audit, given "
            "FROM answers WHERE number > ? ORDER BY number",
            last_answer,
        )
        sheets = list(self.records(*QUESTIONS, "released", after=last_sheet))
        if rows or sheets:
            labels = labels.copy()
        for (number, origin, tab, undoes), group in itertools.groupby(rows, lambda row: row[:4]):
            answers = [
                Answer(c, id, label, bool(audit), given or 0)
                for *_, c, id, label, audit, given in group
            ]
            labels.apply(Action(number, origin, answers, tab, undoes))
        for sheet in sheets:
            images = {labels.image(file_hash) for file_hash in sheet.rows.values()}
            if sheet.kind == "released":
                labels.reserved -= images
            else:
                (labels.reserved if sheet.kind == "audit" else labels.asked).update(images)
        last_answer = rows[-1][4] if rows else last_answer
        labels.version = last_answer, sheets[-1].number if sheets else last_sheet, last_link
        self._labels = labels

    def _linked(self, last_link: int) -> Labels:
        labels = Labels(version=(0, 0, last_link))
        for kind, content, image in self._query(
            "SELECT kind, content, image FROM links ORDER BY number"
        ):
            if kind == "classes":
                labels.named, labels.slots = json.loads(content), json.loads(content)
            else:
                (labels.aliases if kind == "alias" else labels.edited_from)[content] = image
        return labels
