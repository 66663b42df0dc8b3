"""The files in a work directory. docs/pods.md and docs/labelling.md give the layouts."""

import contextlib
import json
from collections.abc import Callable, Iterator
from typing import Any

import filelock
from etils import epath

from al_jax.cache import cache_folder
from al_jax.errors import UserError
from al_jax.experiment.manifest import FORMAT, Manifest
from al_jax.files import content_key, is_unicode, local_path, write_json


class Workdir:
    def __init__(self, name: str) -> None:
        self.is_remote = "://" in name
        self.path = epath.Path(name if self.is_remote else local_path(name))
        self.manifest = self.path / "run.json"
        self.results = self.path / "results.json"
        self.checkpoints = self.path / "checkpoints"
        self.pretraining = self.path / "pretraining"
        self.rounds = self.path / "rounds"
        self.tensorboard = self.path / "tensorboard"
        # A directory in which a person gives the labels has these in place of run.json.
        self.project = self.path / "labelling.json"
        self.labels = self.path / "labels.sqlite"
        self.set_aside = self.path / "set_aside.csv"

    def read_manifest(self) -> dict[str, Any] | None:
        """The manifest as JSON, or None if no run has started here."""
        if self.project.exists():
            raise UserError(f"{self.path} holds a person's labels. Use another work directory.")
        stored = self.read(self.manifest, Manifest.from_json)
        for owned in (self.results, self.checkpoints, self.pretraining, self.rounds):
            if stored is None and owned.exists():
                raise UserError(f"{owned} exists with no run.json. Use a new work directory.")
        return stored

    def read(self, file: epath.Path, parse: Callable[[Any], Any]) -> dict[str, Any] | None:
        """The JSON in one of our files, if it exists, once `parse` has accepted it."""
        if self.path.exists() and not self.path.is_dir():
            raise UserError(f"The work directory {self.path} is a file.")
        if not file.exists():
            return None
        try:
            stored = json.loads(file.read_bytes())
            if not stored["format"] > FORMAT:
                parse(stored)
                return stored
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(f"{file} is damaged, or from a newer al_jax: {error}") from None
        raise UserError(
            f"{self.path} has format {stored['format']}, and this al_jax reads up to format "
            f"{FORMAT}. Upgrade al_jax."
        )

    def read_results(self) -> dict[str, Any] | None:
        """results.json, or None if it is absent or holds no list of rounds."""
        try:
            stored = json.loads(self.results.read_bytes())
            return stored if isinstance(stored["rounds"], list) else None
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def write_manifest(self, manifest: Manifest) -> None:
        write_json(self.manifest, manifest.to_json())

    def write_results(self, results: dict[str, Any]) -> None:
        write_json(self.results, results)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Holds a lock that the operating system drops when the process ends, however it ends."""
        self.path.mkdir(parents=True, exist_ok=True)
        # Object stores have no locks, so there the lock covers the hosts that share the cache.
        local = cache_folder("locks") / content_key(str(self.path)) if self.is_remote else None
        lock = filelock.FileLock(local or self.path / "lock", blocking=False)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise UserError(f"Another al_jax process is using {self.path}.") from None
        try:
            yield
        finally:
            lock.release()


def find_workdirs(top: Workdir) -> Iterator[Workdir]:
    """The work directories in or below a folder, at any depth."""
    pending, seen = [top], set()
    while pending:
        workdir = pending.pop()
        if str(workdir.path) in seen:  # Links may form a cycle.
            continue
        seen.add(str(workdir.path))
        try:
            marks = workdir.manifest, workdir.project, workdir.results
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
