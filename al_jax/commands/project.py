"""What the commands that work with a person's labels share."""

import logging

from al_jax import parallel
from al_jax.commands import Call
from al_jax.commands.recipe import stated_config
from al_jax.config import Config
from al_jax.errors import UserError
from al_jax.experiment.workdir import Workdir
from al_jax.labels import audit
from al_jax.project.project import Project, remembered
from al_jax.project.student import Student

log = logging.getLogger(__name__)


def project_config(call: Call) -> Config:
    before = remembered(Workdir(call.workdir))
    if before is None and call.data is None and call.config is None:
        raise UserError(f"Nothing has been started in {call.workdir}. Name the images with --data.")
    return stated_config(call, before.config if before else None)


def open_project(call: Call) -> Project:
    """With the call's labels taken in."""
    if call.round is not None:
        raise UserError("--round is for an experiment. A person's labels have no rounds.")
    config = project_config(call)
    parallel.announce(config.precision)
    project = Project(Workdir(call.workdir), config, call.checkpoint_seconds)
    project.take_in(project.read_sheets(call.labels))
    return project


def summarise(student: Student) -> None:
    standing = student.standing
    others = {"skipped": len(standing.skipped), "for the audit": standing.audited}
    log.info(
        "%d of %d distinct images are labelled, in %d class(es)%s.",
        *(len(standing.taught), len(student.pool), len(student.classes)),
        "".join(f"; {count} {what}" for what, count in others.items() if count),
    )
    if student.can_classify:
        log.info("%s", audit.sentence(student.accuracy()))
