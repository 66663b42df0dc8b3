"""The append-only record of answers, and of the sheets that were written and read."""

import collections
import contextlib
import itertools
import json
import sqlite3
import threading
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from al_jax.errors import UserError
from al_jax.files import database
from al_jax.labels.classes import SKIP, Spellings

SCHEMA = """
CREATE TABLE IF NOT EXISTS answers (
    number INTEGER PRIMARY KEY, action INTEGER NOT NULL, origin TEXT NOT NULL,
    time TEXT DEFAULT CURRENT_TIMESTAMP,
    content TEXT NOT NULL, id TEXT NOT NULL, label TEXT NOT NULL, audit INTEGER NOT NULL);
CREATE INDEX IF NOT EXISTS answers_by_content ON answers (content);
CREATE TABLE IF NOT EXISTS sheets (
    number INTEGER PRIMARY KEY, kind TEXT NOT NULL, path TEXT NOT NULL,
    time TEXT DEFAULT CURRENT_TIMESTAMP, rows BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS sheets_by_kind ON sheets (kind);
CREATE TABLE IF NOT EXISTS pixels (content TEXT, digest TEXT, PRIMARY KEY (content, digest));
"""
# The kinds of sheet in which we ask for answers.
QUESTIONS = ("queries", "audit")


class Answer(NamedTuple):
    content: str
    id: str  # At the time of the answer.
    label: str  # A class, SKIP, or "" to withdraw the answer.
    audit: bool = False


class Record(NamedTuple):
    """A sheet that we "read", or wrote as "queries", "audit", "predictions" or "set_aside"."""

    number: int
    kind: str
    path: str
    rows: dict[str, Any]  # By id: the label that was read, or what was written.


class Labels(NamedTuple):
    """Where the record stands."""

    version: tuple[int, int]
    answers: dict[str, Answer]  # By content, the oldest first.
    slots: list[str | None]  # Each class keeps its place for as long as it has a label.
    audit: frozenset[str]  # Contents whose answers only ever measure.
    asked: frozenset[str]  # Contents that stood in a sheet of queries.
    former_ids: dict[str, str]  # The content that each id was last answered for.

    @property
    def classes(self) -> list[str]:
        return [name for name in self.slots if name is not None]


class LabelStore:
    """Any number of threads and processes may share the file. A write is on disk on return."""

    def __init__(self, path: Path) -> None:
        self.path, self._lock = path, threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._labels = Labels((0, 0), {}, [], frozenset(), frozenset(), {})
        self._counts: collections.Counter[str] = collections.Counter()
        with self._connected() as connection:
            connection.executescript(SCHEMA)

    @contextlib.contextmanager
    def transaction(self) -> Iterator[Labels]:
        """Holds off other writers. What is added inside is stored whole or not at all."""
        with self._connected() as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            self._catch_up(connection)
            yield self._labels

    def labels(self) -> Labels:
        with self._connected() as connection:
            if not connection.in_transaction:
                self._catch_up(connection)
            return self._labels

    def add(self, answers: Sequence[Answer], origin: str) -> int:
        """Inside a transaction, stores one action and returns its number.

        Labels take the letter case of their class, unless they replace all of its labels.
        """
        assert self._connection
        before, audit = self._labels.answers, self._labels.audit
        replaced = collections.Counter(
            before[a.content].label for a in answers if a.content in before
        )
        spelling = Spellings(
            name for name in self._labels.classes if self._counts[name] > replaced[name]
        )
        (action,) = self._connection.execute(
            "SELECT coalesce(max(number), 0) + 1 FROM answers"
        ).fetchone()
        self._connection.executemany(
            "INSERT INTO answers (action, origin, content, id, label, audit) VALUES (?,?,?,?,?,?)",
            [
                (action, origin, a.content, a.id, spelling(a.label), a.audit or a.content in audit)
                for a in answers
            ],
        )
        return action

    def reversal(self, action: int) -> list[Answer]:
        """The answers that undo an action, for the images whose label has not changed since."""
        with self._connected() as connection:
            rows = connection.execute(
                """SELECT content, id, label, audit, (
                       SELECT label FROM answers WHERE content = done.content
                       AND number < done.action ORDER BY number DESC)
                   FROM answers AS done WHERE number >= ?1 AND action = ?1""",
                (action,),
            ).fetchall()
        now = {content: answer.label for content, answer in self.labels().answers.items()}
        return [
            Answer(content, id, before or "", bool(audit))
            for content, id, label, audit, before in rows
            if now.get(content, "") == label
        ]

    def add_record(self, kind: str, path: str, rows: dict[str, Any]) -> None:
        """Inside a transaction, notes a sheet, unless that repeats the last note on its path."""
        assert self._connection
        packed = zlib.compress(json.dumps(rows).encode(), 1)
        query = "SELECT kind, rows FROM sheets WHERE path = ? ORDER BY number DESC LIMIT 1"
        if self._connection.execute(query, (path,)).fetchone() != (kind, packed):
            self._connection.execute(
                "INSERT INTO sheets (kind, path, rows) VALUES (?, ?, ?)", (kind, path, packed)
            )

    def records(self, kinds: Sequence[str], after: int = 0) -> Iterator[Record]:
        """The oldest first."""
        marks = ",".join("?" * len(kinds))
        with self._connected() as connection:
            found = connection.execute(
                f"SELECT number, kind, path, rows FROM sheets WHERE kind IN ({marks}) "
                "AND number > ? ORDER BY number",
                (*kinds, after),
            ).fetchall()
        return (
            Record(row[0], row[1], row[2], json.loads(zlib.decompress(row[3]))) for row in found
        )

    def last_written(self, path: str) -> str | None:
        """The kind of the sheet that we last wrote at `path`."""
        query = "SELECT kind FROM sheets WHERE path = ? AND kind != 'read' ORDER BY number DESC"
        with self._connected() as connection:
            return next((kind for (kind,) in connection.execute(query, (path,))), None)

    def digests(self, add: Iterable[tuple[str, str]] = ()) -> set[tuple[str, str]]:
        """Inside a transaction: each answered content with a digest of its pixels."""
        assert self._connection
        self._connection.executemany("INSERT OR IGNORE INTO pixels VALUES (?, ?)", add)
        return set(self._connection.execute("SELECT content, digest FROM pixels"))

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

    def _catch_up(self, connection: sqlite3.Connection) -> None:
        (last_answer, last_sheet), answers, slots, audit, asked, former_ids = self._labels
        rows = connection.execute(
            "SELECT number, action, content, id, label, audit FROM answers WHERE number > ? "
            "ORDER BY number",
            (last_answer,),
        ).fetchall()
        if rows:
            last_answer, answers, slots = rows[-1][0], dict(answers), list(slots)
            audit |= {row[2] for row in rows if row[5]}
            former_ids = former_ids | {row[3]: row[2] for row in rows}
            for _, action in itertools.groupby(rows, lambda row: row[1]):
                self._apply(
                    [Answer(c, id, label, bool(a)) for _, _, c, id, label, a in action],
                    answers,
                    slots,
                )
        for record in self.records(QUESTIONS, after=last_sheet):
            last_sheet, contents = record.number, set(record.rows.values())
            audit, asked = (
                (audit | contents, asked) if record.kind == "audit" else (audit, asked | contents)
            )
        self._labels = Labels((last_answer, last_sheet), answers, slots, audit, asked, former_ids)

    def _apply(self, action: list[Answer], answers: dict[str, Answer], slots: list[Any]) -> None:
        for answer in action:
            if before := answers.pop(answer.content, None):
                self._counts[before.label] -= 1
            if answer.label:
                answers[answer.content] = answer
                self._counts[answer.label] += 1
        slots[:] = [name if self._counts[name] else None for name in slots]
        for name in dict.fromkeys(answer.label for answer in action):
            if name not in ("", SKIP) and self._counts[name] and name not in slots:
                slots.append(None)
                slots[slots.index(None)] = name
        while slots and slots[-1] is None:
            slots.pop()
