"""The tables of labels.sqlite, and how a file of an earlier format is brought up to them."""

import json
import sqlite3
import zlib
from typing import Any

FORMAT = 3
# A new file starts as one of format 2 did, and goes through the same upgrade.
FORMAT_2 = """
CREATE TABLE IF NOT EXISTS answers (
    number INTEGER PRIMARY KEY, action INTEGER NOT NULL, origin TEXT NOT NULL,
    time TEXT DEFAULT CURRENT_TIMESTAMP,
    content TEXT NOT NULL, id TEXT NOT NULL, label TEXT NOT NULL, audit INTEGER NOT NULL);
CREATE INDEX IF NOT EXISTS answers_by_content ON answers (content);
CREATE TABLE IF NOT EXISTS sheets (
    number INTEGER PRIMARY KEY, kind TEXT NOT NULL, path TEXT NOT NULL,
    time TEXT DEFAULT CURRENT_TIMESTAMP, rows BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS sheets_by_kind ON sheets (kind);
CREATE TABLE IF NOT EXISTS pixels (content TEXT, digest TEXT, PRIMARY KEY (content, digest))
"""
FORMAT_3 = """
ALTER TABLE answers ADD COLUMN given REAL;
ALTER TABLE answers ADD COLUMN tab TEXT;
ALTER TABLE answers ADD COLUMN undoes INTEGER;
UPDATE answers SET given = strftime('%s', time) + 1;
ALTER TABLE sheets ADD COLUMN name TEXT NOT NULL DEFAULT '';
ALTER TABLE sheets ADD COLUMN saved REAL;
UPDATE sheets SET name = kind || '-' || number WHERE kind != 'read';
CREATE TABLE links (
    number INTEGER PRIMARY KEY, kind TEXT NOT NULL, content TEXT NOT NULL, image TEXT NOT NULL);
CREATE TABLE files (id TEXT PRIMARY KEY, content TEXT NOT NULL);
CREATE TABLE listing (fingerprint TEXT NOT NULL)
"""


def format_of(connection: sqlite3.Connection) -> int:
    """0 for a file that holds no labels' tables."""
    if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'answers'").fetchone():
        return 0
    return connection.execute("PRAGMA user_version").fetchone()[0] or 2


def upgrade(connection: sqlite3.Connection) -> None:
    """In one transaction, so that a kill leaves the file as it was."""
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        if format_of(connection) == FORMAT:
            return  # Another process came first.
        for statement in f"{FORMAT_2};{FORMAT_3}".split(";"):
            connection.execute(statement)
        _record_files(connection)
        connection.execute(f"PRAGMA user_version = {FORMAT}")


def packed(rows: dict[str, Any]) -> bytes:
    return zlib.compress(json.dumps(rows).encode(), 1)


def unpacked(blob: bytes) -> dict[str, Any]:
    return json.loads(zlib.decompress(blob))


def _record_files(connection: sqlite3.Connection) -> None:
    """Format 2 knew a file only from the questions and answers that named it."""
    files: dict[str, str] = {}
    for (blob,) in connection.execute("SELECT rows FROM sheets WHERE kind IN ('queries', 'audit')"):
        files |= unpacked(blob)
    # Other answers are for images from `predict --inputs`, whose names say nothing of the pool.
    in_pool = "origin = 'page' OR content IN (SELECT content FROM pixels)"
    files |= connection.execute(f"SELECT id, content FROM answers WHERE {in_pool} ORDER BY number")
    connection.executemany("INSERT INTO files VALUES (?, ?)", files.items())

    # A folder of class folders was remembered by ids, and now is by contents.
    readings = connection.execute("SELECT number, path, rows FROM sheets WHERE kind = 'read'")
    for number, path, blob in readings.fetchall():
        if not path.lower().endswith((".csv", ".json")):
            said = unpacked(blob)
            said |= {files[id]: label for id, label in said.items() if id in files}
            connection.execute(
                "UPDATE sheets SET rows = ? WHERE number = ?", (packed(said), number)
            )
