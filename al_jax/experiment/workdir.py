"""The files in a work directory. docs/pods.md and docs/labelling.md give the layouts."""

import contextlib
import dataclasses
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import filelock
from etils import epath

from al_jax.config import Config, flatten, update
from al_jax.data.pixels import PixelFormat
from al_jax.errors import UserError
from al_jax.files import cache_folder, content_key, write_json

FORMAT = 2
# Settings that format 1 lacked, with the values in effect then. While a recipe has these values,
# it keeps the name that it had.
LATER_SETTINGS = {
    "graph.neighbours": 10,
    "graph.size": 20_000,
    "optimizer.backbone_rate": 1.0,
    "pretrain.optimizer.backbone_rate": 1.0,
    "pretrain.warm_start": False,
    "balance.batches": False,
    "balance.alignment": 0.0,
}


def as_json(record: Any) -> dict[str, Any]:
    """The stored form of a dataclass that has a `config` and a `pixel_format`."""
    changed = {"config": flatten(record.config), "pixel_format": record.pixel_format._asdict()}
    return {"format": FORMAT, **vars(record), **changed}


@dataclasses.dataclass(frozen=True)
class Manifest:
    """What a work directory remembers of how it was started."""

    config: Config  # Resolved.
    data_fingerprint: str
    classes: list[str]
    pixel_format: PixelFormat
    planned_steps: int  # The length of the schedule; budgets appended later leave it alone.
    takes_images: bool = True  # False if the data held embeddings.
    precision: str | None = None  # What `auto` meant where it started. Not kept before 0.3.0.

    def to_json(self) -> dict[str, Any]:
        return as_json(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Manifest":
        return cls(
            update(Config(), LATER_SETTINGS | stored["config"]),
            stored["data_fingerprint"],
            stored["classes"],
            PixelFormat(**{"deep_colour": False} | stored["pixel_format"]),
            stored["planned_steps"],
            stored.get("takes_images", True),
            stored.get("precision"),
        )

    def summary(self) -> dict[str, Any]:
        """Runs with one recipe differ only in their seed."""
        recipe = flatten(self.config) | {"seed": None, "data.source": self.data_fingerprint}
        for name, earlier in LATER_SETTINGS.items():
            if recipe[name] == earlier:
                del recipe[name]
        return {"recipe": content_key(recipe, self.planned_steps), "seed": self.config.seed}

    def require_same_data(self, source: str, fingerprint: str) -> None:
        if fingerprint != self.data_fingerprint:
            before = self.config.data.source
            other = "has changed" if source == before else f"is not what {source} holds"
            raise UserError(f"The data that this run was started with, {before}, {other}.")

    def settings_that_differ(self, config: Config) -> list[str]:
        """The data may have moved and budgets may have been appended; all else must match."""
        before, now = flatten(self.config), flatten(config)
        now["data.source"] = before["data.source"]
        if tuple(config.budgets[: len(self.config.budgets)]) == self.config.budgets:
            now["budgets"] = before["budgets"]
        return [f"{key}={before[key]}, not {now[key]}" for key in now if now[key] != before[key]]


class Workdir:
    def __init__(self, name: str) -> None:
        self.is_remote = "://" in name
        self.path = epath.Path(name if self.is_remote else Path(name).expanduser().resolve())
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
            if stored["format"] in range(1, FORMAT + 1):
                parse(stored)
                return stored
        except (ValueError, KeyError, TypeError) as error:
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
        marks = workdir.manifest, workdir.project, workdir.results
        if is_workdir := any(file.exists() for file in marks):
            yield workdir
        # A sweep may have put its runs inside another's directory.
        own = workdir.checkpoints, workdir.pretraining, workdir.rounds, workdir.tensorboard
        for child in sorted(workdir.path.iterdir(), reverse=True):
            if child.is_dir() and not (is_workdir and child in own):
                pending.append(Workdir(str(child)))
