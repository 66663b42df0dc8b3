"""`al_jax predict`: a label and a confidence for each image."""

import numpy as np

from al_jax import data
from al_jax.commands import Call, finished_run
from al_jax.commands.project import open_project, summarise
from al_jax.data.decoded import Decoded
from al_jax.errors import UserError
from al_jax.experiment.workdir import Workdir
from al_jax.files import content_key
from al_jax.labels import sheet_names, writing
from al_jax.labels.origins import Written
from al_jax.project import sheets
from al_jax.project.student import Student


def main(call: Call) -> None:
    assert call.out is not None
    out = writing.destination(call.out, ".csv")
    inputs = data.with_unicode_names(data.open_inputs(call.inputs)) if call.inputs else None
    if Workdir(call.workdir).manifest.exists():
        if inputs is None:
            raise UserError(f"{call.workdir} holds an experiment. Name the images with --inputs.")
        classifier = finished_run.classifier(call)
        rows = _guesses(*classifier.classify(inputs), classifier.classes)
        writing.require_replaceable(out, {id: row.label for id, row in rows.items()})
        _, content = sheet_names.named(
            "predictions", content_key(rows), sheets.predictions_csv(rows)
        )
        writing.write(out, content)
    else:
        project = open_project(call)
        writing.require_taken_in(out, project.items, project.store)
        student = Student(project)
        if inputs is None:
            files = student.pool.files
            probabilities = student.probabilities[student.pool.row_of_file]
        else:
            files, probabilities = student.classifier().classify(inputs)
        rows = _guesses(files, probabilities, student.classes)
        if inputs is None:
            rows = sheets.with_given(rows, student.labels)
        render = sheets.predictions_csv(rows)
        sheets.write("predictions", rows, render, out, project.items, project.store)
        summarise(student)
    print(f"Wrote {len(rows)} prediction(s) to {out}.")


def _guesses(files: Decoded, probabilities: np.ndarray, classes: list[str]) -> dict[str, Written]:
    return sheets.guesses(files, probabilities.argmax(axis=1), probabilities.max(axis=1), classes)
