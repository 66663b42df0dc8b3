"""Finds the experiments below some folders, and reads what they have finished."""

import dataclasses
import json
import os
from collections.abc import Sequence
from typing import Any

from al_jax.errors import UserError
from al_jax.experiment.workdir import Manifest, Workdir, find_workdirs

Round = dict[str, Any]  # As in results.json.


@dataclasses.dataclass(frozen=True)
class Run:
    name: str  # Its path below the folder that all runs share, since a report is passed on.
    workdir: Workdir
    manifest: Manifest
    recipe: str
    rounds: list[Round]

    @property
    def seed(self) -> int:
        return self.manifest.config.seed

    @property
    def is_finished(self) -> bool:
        return len(self.rounds) == len(self.manifest.config.budgets)


def collect(folders: Sequence[str]) -> tuple[list[Run], dict[str, str]]:
    """One run for each recipe and seed, and by name the reason for each that is left out."""
    found: dict[str, Workdir] = {}
    for folder in folders:
        top = Workdir(folder)
        if not top.path.is_dir():
            raise UserError(f"{folder} is not a folder.")
        if not (below := {str(each.path): each for each in find_workdirs(top)}):
            raise UserError(f"There is no run in or below {folder}.")
        found |= below
    # Unlike commonpath, this leaves gs:// whole.
    shared = os.path.commonprefix(list(found)).rpartition("/")[0] + "/"  # noqa: RUF071

    runs, left_out = [], {}
    for path in sorted(found):
        try:
            runs.append(_read(path.removeprefix(shared), found[path]))
        except UserError as error:
            left_out[path.removeprefix(shared)] = str(error).replace(shared, "")
    if not runs:
        raise UserError(f"No run can be reported. {next(iter(left_out.values()))}")

    kept: dict[tuple[str, int], Run] = {}
    for run in sorted(runs, key=lambda run: -len(run.rounds)):
        if (twin := kept.setdefault((run.recipe, run.seed), run)) is not run:
            left_out[run.name] = f"It has the recipe and seed of {twin.name}, which counts once."
    return sorted(kept.values(), key=lambda run: (run.seed, run.name)), left_out


def _read(name: str, workdir: Workdir) -> Run:
    if workdir.project.exists():
        raise UserError(f"{name} holds a person's labels, and has no test set. Use `al_jax eval`.")
    stored = workdir.read(workdir.manifest, Manifest.from_json)
    if stored is None:
        raise UserError(f"{name} has results, but no run.json to say what they are of.")
    manifest = Manifest.from_json(stored)
    return Run(name, workdir, manifest, manifest.summary()["recipe"], _rounds(workdir))


def _rounds(workdir: Workdir) -> list[Round]:
    if not workdir.results.exists():
        return []
    try:
        rounds = json.loads(workdir.results.read_bytes())["rounds"]
        for each in rounds:
            numbers = (
                each[key] for key in ("round", "labels", "step", "accuracy", "median_accuracy")
            )
            if not isinstance(each["selected"], list):
                raise TypeError("its picks are no list")
            if not all(number >= 0 for number in (*numbers, *each["class_accuracy"].values())):
                raise ValueError("it has a negative or undefined number")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{workdir.results} is damaged: {error}.") from None
    return rounds
