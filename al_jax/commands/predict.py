"""`al_jax predict`: a label and a confidence for each image."""

import numpy as np

from al_jax import data
from al_jax.commands import Call, finished_run
from al_jax.commands.project import open_project, summarise
from al_jax.data.decoded import Decoded
from al_jax.errors import UserError
from al_jax.experiment.workdir import Workdir
from al_jax.labels import writing
from al_jax.labels.guesses import Written
from al_jax.project import sheets
from al_jax.project.student import Student


def main(call: Call) -> None:
    assert call.out is not None
    out = writing.destination(call.out, ".csv")
    inputs = data.open_inputs(call.inputs) if call.inputs else None
    if Workdir(call.workdir).manifest.exists():
        if inputs is None:
            raise UserError(f"{call.workdir} holds an experiment. Name the images with --inputs.")
        classifier = finished_run.classifier(call)
        rows = _guesses(*classifier.classify(inputs), classifier.classes)
        writing.write(out, sheets.predictions_csv(rows), inputs, None)
    else:
        project = open_project(call)
        writing.require_free(out, project.items, project.store)
        student = Student(project)
        if inputs is None:
            files = student.pool.files
            probabilities = student.probabilities[student.pool.row_of_file]
        else:
            files, probabilities = student.classifier().classify(inputs)
        rows = _guesses(files, probabilities, student.classes)
        rows = rows if inputs else sheets.with_given(rows, project.store)
        with project.store.transaction():
            writing.write(out, sheets.predictions_csv(rows), project.items, project.store)
            project.store.add_record("predictions", str(out), rows)
        summarise(student)
    print(f"Wrote {len(rows)} prediction(s) to {out}.")


def _guesses(files: Decoded, probabilities: np.ndarray, classes: list[str]) -> dict[str, Written]:
    return sheets.guesses(files, probabilities.argmax(axis=1), probabilities.max(axis=1), classes)
