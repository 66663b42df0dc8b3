"""Opens the project, or the experiment's round, that a command's arguments name."""

import csv
import logging

from al_jax import parallel
from al_jax.cli import Arguments, overrides
from al_jax.engine.workdir import Workdir
from al_jax.errors import UserError
from al_jax.experiment import finished_run
from al_jax.experiment.finished_run import FinishedRound
from al_jax.experiment.manifest import shared_manifest
from al_jax.project import audit
from al_jax.project.project import Project

log = logging.getLogger(__name__)


def holds_experiment(arguments: Arguments) -> bool:
    return Workdir(arguments.workdir).run_manifest.exists()


def project(arguments: Arguments) -> Project:
    if arguments.round is not None:
        raise UserError("--round is for an experiment. A person's labels have no rounds.")
    return Project(
        arguments.workdir,
        arguments.data,
        arguments.config,
        overrides.settings(arguments.overrides),
        exclude=arguments.exclude,
        classes=None if arguments.classes is None else _names(arguments.classes),
        # Beside --inputs, they are those images' embeddings.
        embeddings=None if arguments.inputs else arguments.embeddings,
        checkpoint_seconds=arguments.checkpoint_seconds,
        handle_signals=True,
    )


def project_with_labels(arguments: Arguments) -> Project:
    """Once it has named its devices, and taken in any `--labels`."""
    opened = project(arguments)
    parallel.announce(opened.workspace.config.precision)
    opened.add_labels(*arguments.labels, column=arguments.label_column)
    return opened


def summarise(opened: Project) -> None:
    summary = opened.summary()
    others = {"skipped": summary.skipped, "for the audit": summary.audited}
    log.info(
        "%d of %d distinct images are labelled, in %d class(es)%s.",
        summary.labelled,
        summary.images,
        len(summary.classes),
        "".join(f"; {count} {what}" for what, count in others.items() if count),
    )
    if len(summary.classes) > 1:
        log.info("%s", audit.sentence(opened.evaluate()))


def finished_round(arguments: Arguments) -> FinishedRound:
    workdir = Workdir(arguments.workdir)
    manifest = shared_manifest(workdir)
    if manifest is None:
        raise UserError(f"There is no run in {workdir.path}.")
    for flag in ("labels", "classes", "embeddings", "exclude"):
        if getattr(arguments, flag):
            raise UserError(f"{workdir.path} holds an experiment, which takes no --{flag}.")
    if arguments.config or arguments.overrides:
        log.warning("--config is not used: %s keeps the settings of its run.", workdir.path)
    parallel.announce(manifest.config.precision)
    return finished_run.restore(workdir, manifest, arguments.round)


def _names(flag: str) -> list[str]:
    """A name with a comma in it goes in double quotes."""
    return next(csv.reader([" ".join(flag.splitlines())], skipinitialspace=True))
