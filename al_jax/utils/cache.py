"""The folder for things that can be computed again. Whatever in it is damaged is computed anew."""

import atexit
import functools
import logging
import os
import shutil
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from al_jax.utils.files import write_arrays

log = logging.getLogger(__name__)
# What reading a missing, emptied or overwritten file of ours raises.
DAMAGE = (OSError, ValueError, EOFError, LookupError, TypeError, zipfile.BadZipFile)


def cache_folder(name: str) -> Path:
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "al_jax"
    root = Path(os.environ.get("AL_JAX_CACHE") or base).expanduser().resolve()
    nearest = next(path for path in (root / name, root, *root.parents) if path.exists())
    folder = (root if os.access(nearest, os.W_OK) else _temporary_root(root)) / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def read_arrays(path: Path) -> dict[str, np.ndarray] | None:
    """The arrays of a cached `.npz`, or None if it is absent or fails its checksums."""
    try:
        with np.load(path) as stored:
            return dict(stored)
    except DAMAGE:
        return None


def cached_arrays(path: Path, compute: Callable[[], dict]) -> dict[str, np.ndarray]:
    if not (arrays := read_arrays(path)):
        write_arrays(path, arrays := compute())
    return arrays


@functools.cache
def _temporary_root(read_only: Path) -> Path:
    log.warning("%s is read-only, so nothing is cached. AL_JAX_CACHE names another.", read_only)
    root = Path(tempfile.mkdtemp(prefix="al_jax"))
    atexit.register(shutil.rmtree, root, ignore_errors=True)
    return root
