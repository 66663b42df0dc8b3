"""`al_jax export`: a folder for `al_jax.load`."""

from al_jax.classifier import ABOUT, WEIGHTS
from al_jax.commands import Call, finished_run
from al_jax.commands.project import open_project
from al_jax.errors import UserError
from al_jax.experiment.workdir import Workdir
from al_jax.files import output_folder
from al_jax.project.student import Student


def main(call: Call) -> None:
    assert call.out is not None
    out = output_folder(call.out)
    if (out / WEIGHTS).exists() and not (out / ABOUT).exists():
        raise UserError(f"{out} holds weights that are not ours. Choose another --out.")
    if Workdir(call.workdir).manifest.exists():
        classifier = finished_run.classifier(call)
    else:
        classifier = Student(open_project(call)).classifier()
    classifier.save(out)
    print(f"Wrote a classifier of {len(classifier.classes)} classes to {out}.")
