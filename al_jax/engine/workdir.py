"""The files in a work directory. docs/pods.md and docs/labelling.md give the layouts."""

import contextlib
import json
import logging
import os
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import filelock
from etils import epath

from al_jax.config import flatten
from al_jax.errors import UserError
from al_jax.utils.cache import cache_folder
from al_jax.utils.files import content_key, is_unicode, local_path, write_json

log = logging.getLogger(__name__)
T = TypeVar("T")
FORMAT = 3


class Workdir:
    def __init__(self, name: str | os.PathLike) -> None:
        self.is_remote = "://" in os.fspath(name)
        self.path = epath.Path(name if self.is_remote else local_path(name))
        self.checkpoints = self.path / "checkpoints"
        self.pretraining = self.path / "pretraining"
        self.tensorboard = self.path / "tensorboard"
        # An experiment's.
        self.run_manifest = self.path / "run.json"
        self.results = self.path / "results.json"
        self.rounds = self.path / "rounds"
        # A project's.
        self.project_manifest = self.path / "labelling.json"
        self.labels = self.path / "labels.sqlite"
        self.set_aside = self.path / "set_aside.csv"

    def read_manifest(self, file: epath.Path, parse: Callable[[Any], T]) -> T | None:
        """What `parse` makes of the JSON in one of the two manifests, or None if it is absent."""
        if self.path.exists() and not self.path.is_dir():
            raise UserError(f"The work directory {self.path} is a file.")
        if not file.exists():
            return None
        try:
            stored = json.loads(file.read_bytes())
            if not stored["format"] > FORMAT:
                return parse(stored)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(f"{file} is damaged, or from a newer al_jax: {error}") from None
        raise UserError(
            f"{self.path} has format {stored['format']}, and this al_jax reads up to format "
            f"{FORMAT}. Upgrade al_jax."
        )

    @contextlib.contextmanager
    def locked(self, wait: bool = False) -> Iterator[None]:
        """Holds a lock that the operating system drops when the process ends, however it ends."""
        self.path.mkdir(parents=True, exist_ok=True)
        # Object stores have no locks, so there the lock covers the hosts that share the cache.
        local = cache_folder("locks") / content_key(str(self.path)) if self.is_remote else None
        lock = filelock.FileLock(local or self.path / "lock")
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            if not wait:
                raise UserError(f"Another al_jax process is using {self.path}.") from None
            log.info("Waiting for another al_jax process to finish training here.")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()


def manifest_json(manifest: Any) -> dict[str, Any]:
    """The stored form of a dataclass that has a `config` and a `pixel_format`."""
    nested = {"config": flatten(manifest.config), "pixel_format": manifest.pixel_format._asdict()}
    return {"format": FORMAT, **vars(manifest), **nested}


def write_manifest(file: epath.Path, manifest: Any) -> None:
    write_json(file, manifest_json(manifest))


def find_workdirs(top: Workdir) -> Iterator[Workdir]:
    """The work directories in or below a folder, at any depth."""
    pending, seen = [top], set()
    while pending:
        workdir = pending.pop()
        if str(workdir.path) in seen:  # Links may form a cycle.
            continue
        seen.add(str(workdir.path))
        try:
            marks = workdir.run_manifest, workdir.project_manifest, workdir.results
            is_workdir = any(file.exists() for file in marks)
            children = [child for child in workdir.path.iterdir() if child.is_dir()]
        except PermissionError:
            # It may be one, and reading it will say why it cannot be used.
            is_workdir, children = True, []
        if is_workdir:
            yield workdir
        # A sweep may have put its runs inside another's directory.
        own = workdir.checkpoints, workdir.pretraining, workdir.rounds, workdir.tensorboard
        for child in sorted(children, reverse=True):
            if is_unicode(child.name) and not (is_workdir and child in own):
                pending.append(Workdir(str(child)))
