"""Paths, content keys and writes that cannot be left half done."""

import hashlib
import io
import json
import os
import re
import sqlite3
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from etils import epath

from al_jax.errors import UserError

FILE_SUFFIX = re.compile(
    r"\.(csv|tsv|txt|json|xlsx|html|pdf|png|tex|zip|np[yz]|onnx|safetensors|pth?|pkl|h5|tflite)",
    re.IGNORECASE,
)


def is_unicode(name: str) -> bool:
    """Python keeps the bytes of a name that is not UTF-8 as lone surrogates."""
    return name.encode(errors="ignore").decode() == name


def local_path(name: str | os.PathLike) -> Path:
    """The absolute path, which is refused if we could not store or print it."""
    path = Path(name).expanduser().resolve()
    if not is_unicode(str(path)):
        raise UserError(f"The name {os.fsencode(path)!r} is not UTF-8. Rename it.")
    return path


def output_folder(name: str | os.PathLike) -> Path:
    """The folder that `--out` names. Someone who names a file would get a folder so named."""
    path = local_path(name)
    is_file = path.is_file() if path.exists() else FILE_SUFFIX.fullmatch(path.suffix)
    if "://" in os.fspath(name) or is_file:
        raise UserError(f"--out must name a folder on this machine, not {name}.")
    return path


def content_key(*parts: Any) -> str:
    """A short name that changes with any of the JSON-like `parts`."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]


def fingerprint(*arrays: np.ndarray) -> str:
    """As `content_key`, for arrays."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()[:20]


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
