"""Finds the experiments below some folders, and reads what they have finished."""

import dataclasses
import json
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from al_jax.engine.plan import plan
from al_jax.engine.workdir import Workdir, find_workdirs
from al_jax.errors import UserError
from al_jax.experiment.manifest import Manifest

Round = dict[str, Any]  # As in results.json.


class Replicate(NamedTuple):
    """What may differ between runs that are averaged."""

    seed: int
    split_seed: int

    def __str__(self) -> str:
        return f"{self.seed}/{self.split_seed}" if self.split_seed else str(self.seed)


@dataclasses.dataclass(frozen=True)
class Run:
    name: str  # Its path below the folder that all runs share, since a report is passed on.
    workdir: Workdir
    manifest: Manifest
    recipe: str
    rounds: list[Round]

    @property
    def seed(self) -> Replicate:
        return Replicate(self.manifest.config.seed, self.manifest.config.data.split_seed)

    @property
    def budgets(self) -> tuple[int, ...]:
        return self.manifest.config.budgets

    @property
    def takes_steps(self) -> bool:
        return plan(self.manifest.config)[-1].end > 0

    @property
    def is_finished(self) -> bool:
        return len(self.rounds) == len(self.budgets)


def collect(folders: Sequence[str]) -> tuple[list[Run], dict[str, str]]:
    """One run for each recipe and seed, and by name the reason for each that is left out."""
    workdirs: dict[str, Workdir] = {}
    for folder in folders:
        top = Workdir(folder)
        if not top.path.is_dir():
            raise UserError(f"{folder} is not a folder.")
        if not (below := {str(each.path): each for each in find_workdirs(top)}):
            raise UserError(f"There is no run in or below {folder}.")
        workdirs |= below
    # Unlike commonpath, this leaves gs:// whole.
    shared = os.path.commonprefix(list(workdirs)).rpartition("/")[0] + "/"  # noqa: RUF071

    runs, left_out = [], {}
    for path in sorted(workdirs):
        try:
            runs.append(_read(path.removeprefix(shared), workdirs[path]))
        except (UserError, OSError) as error:
            left_out[path.removeprefix(shared)] = str(error).replace(shared, "")
    runs = _with_every_class(runs, left_out)
    if not runs:
        raise UserError(f"No run can be reported. {next(iter(left_out.values()))}")

    kept: dict[tuple[str, Replicate], Run] = {}
    for run in sorted(runs, key=lambda run: -len(run.rounds)):
        if (twin := kept.setdefault((run.recipe, run.seed), run)) is not run:
            left_out[run.name] = f"It has the recipe and seed of {twin.name}, which counts once."
    return sorted(kept.values(), key=lambda run: (run.seed, run.name)), left_out


def _read(name: str, workdir: Workdir) -> Run:
    if workdir.project_manifest.exists():
        raise UserError(f"{name} holds a person's labels, and has no test set. Use `al_jax eval`.")
    manifest = workdir.read_manifest(workdir.run_manifest, Manifest.from_json)
    if manifest is None:
        raise UserError(f"{name} has results, but no run.json to say what they are of.")
    rounds = []
    if workdir.results.exists():
        try:
            rounds = _checked(json.loads(workdir.results.read_bytes()), manifest)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(f"{workdir.results} is damaged: {error}.") from None
    return Run(name, workdir, manifest, manifest.summary()["recipe"], rounds)


def _checked(results: dict[str, Any], manifest: Manifest) -> list[Round]:
    """The rounds, if they are this run's and hold what a report reads."""
    config, rounds = manifest.config, results["rounds"]
    # Budgets may have been appended since the results were written.
    earlier = (
        dataclasses.replace(
            manifest, config=dataclasses.replace(config, budgets=config.budgets[:n])
        )
        for n in range(len(config.budgets), 0, -1)
    )
    if {name: results[name] for name in ("recipe", "seed")} not in (m.summary() for m in earlier):
        raise ValueError("its recipe or seed is not that of run.json, so it is another run's")
    planned = [(n, each.stages[-1].labels, each.end) for n, each in enumerate(plan(config))]
    # Up to format 2, a learner that takes no steps counted one for each round.
    takes_steps = planned[-1][-1] > 0
    done = [(each["round"], each["labels"], each["step"] if takes_steps else 0) for each in rounds]
    if not isinstance(rounds, list) or done != planned[: len(rounds)]:
        raise ValueError("its rounds are not those that run.json plans")
    for each in rounds:
        if not isinstance(each["selected"], list):
            raise TypeError("its picks are no list")
        if not (each["class_accuracy"] and each["class_accuracy"].keys() <= {*manifest.classes}):
            raise ValueError("its classes are not those of run.json")
        shares = [each["accuracy"], each["median_accuracy"], *each["class_accuracy"].values()]
        # Runs made before 0.2.0 did not record pseudo-labels.
        for step, rate, accuracy in each.get("pseudo_labels", ()):
            shares += [step / each["step"], rate, accuracy or 0]
        if not all(0 <= share <= 1 for share in shares):
            raise ValueError("it has a figure that is no fraction from 0 to 1")
    return rounds


def _with_every_class(runs: list[Run], left_out: dict[str, str]) -> list[Run]:
    """Runs on one test set grade the same classes. Moves any that does not to `left_out`."""
    tested: dict[str, set[str]] = {}
    for run in runs:
        for each in run.rounds:
            tested.setdefault(run.manifest.data_fingerprint, set()).update(each["class_accuracy"])
    for run in runs:
        for each in run.rounds:
            if missing := tested[run.manifest.data_fingerprint] - each["class_accuracy"].keys():
                left_out[run.name] = f"Its results lack the class {min(missing)!r}."
    return [run for run in runs if run.name not in left_out]
