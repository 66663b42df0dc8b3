"""`al_jax sweep`: an experiment for every combination of some settings."""

import dataclasses
import logging
import sys

from al_jax.cli import Arguments, cluster, overrides
from al_jax.engine.query import strategy_needs
from al_jax.engine.recipe import resolved_config
from al_jax.engine.workdir import Workdir
from al_jax.errors import UserError
from al_jax.experiment import jobs, sweep

log = logging.getLogger(__name__)


def main(arguments: Arguments) -> None:
    root, combinations = Workdir(arguments.workdir), sweep.combinations(arguments.vary)
    _refuse_fixed_and_varied(arguments, list(combinations[0]))
    started = sweep.started_below(root)
    commands: dict[str, list[str]] = {}
    planned = []
    for combination in combinations:
        name = sweep.folder_name(combination)
        run = _arguments_for(arguments, combination, str(root.path / name))
        # A mistake in any combination is refused before the first has run.
        config = resolved_config(overrides.request(run))
        strategy_needs(config)
        if config in planned:
            log.info("%s has the settings of an earlier combination, which serves for both.", name)
            continue
        planned.append(config)
        earlier = next((each for each in started if each.continues_as(config)), None)
        if earlier:
            started.remove(earlier)
            run = dataclasses.replace(run, workdir=str(earlier.workdir.path))
        if not (earlier and earlier.has_finished(config)):
            commands[name] = _command(run)

    gpus = cluster.visible_gpus()
    at_once = min(arguments.jobs or len(gpus) or 1, len(commands))
    log.info("%d of %d run(s) are left to do.", len(commands), len(planned))
    failures = jobs.Runner(jobs.slots(at_once, gpus)).run(commands) if commands else {}
    if failures:
        lines = "".join(f"\n  {name}: {reason}" for name, reason in failures.items())
        raise UserError(
            f"{len(failures)} of {len(planned)} run(s) failed. The same command tries them again."
            f"{lines}"
        )
    print(f"All {len(planned)} run(s) below {root.path} have finished.")


def _refuse_fixed_and_varied(arguments: Arguments, varied: list[str]) -> None:
    fixed = list(overrides.settings(arguments.overrides))
    fixed += [flag for flag in sweep.FLAGS if getattr(arguments, flag) is not None]
    if both := [name for name in varied if name in fixed]:
        raise UserError(f"{both[0]} is both given a value and varied. Leave out one of them.")


def _arguments_for(arguments: Arguments, combination: dict[str, str], workdir: str) -> Arguments:
    settings = [f"--config.{k}={v}" for k, v in combination.items() if k not in sweep.FLAGS]
    return dataclasses.replace(
        arguments,
        workdir=workdir,
        config=combination.get("config", arguments.config),
        data=combination.get("data", arguments.data),
        overrides=(*arguments.overrides, *settings),
    )


def _command(run: Arguments) -> list[str]:
    names = ("workdir", "config", "data", "checkpoint_seconds")
    flags = [f"--{name}={getattr(run, name)}" for name in names if getattr(run, name) is not None]
    flags += [f"--exclude={glob}" for glob in run.exclude]
    return [sys.executable, "-m", "al_jax", "run", *flags, *run.overrides]
