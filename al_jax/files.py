"""The cache folder, content keys and writes that cannot be left half done."""

import hashlib
import io
import json
import os
import sqlite3
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from etils import epath


def cache_folder(name: str) -> Path:
    """A folder for things that can be computed again."""
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "al_jax"
    folder = Path(os.environ.get("AL_JAX_CACHE") or base).expanduser().resolve() / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def content_key(*parts: Any) -> str:
    """A short name that changes with any of the JSON-like `parts`."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]


def stamp(path: str) -> str:
    """Changes when the file does. It takes text, since a Path costs more to build than a stat."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {path}"


def database(path: Path) -> sqlite3.Connection:
    """A connection that waits for other writers. A `with` block on it is one transaction."""
    return sqlite3.connect(path, timeout=60, isolation_level="IMMEDIATE")


def write_atomically(path: epath.PathLike, content: bytes) -> None:
    target = epath.Path(path)
    partial = target.with_name(f".{target.name}.{uuid.uuid4().hex}")
    try:
        partial.write_bytes(content)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: epath.PathLike, value: Any) -> None:
    write_atomically(path, (json.dumps(value, indent=1) + "\n").encode())


def write_arrays(path: epath.PathLike, arrays: Mapping[str, Any]) -> None:
    """As an `.npz`."""
    np.savez(file := io.BytesIO(), allow_pickle=False, **arrays)
    write_atomically(path, file.getvalue())
