"""`al_jax eval`: the accuracy of an experiment's round, or of what a person's labels taught."""

import dataclasses
import json
from typing import Any

import numpy as np

from al_jax import data, parallel
from al_jax.classifier import Classifier
from al_jax.commands import Call, finished_run
from al_jax.commands.project import open_project
from al_jax.errors import unknown
from al_jax.experiment.oracle import grade
from al_jax.experiment.rounds import dataset_of
from al_jax.experiment.workdir import Workdir
from al_jax.labels.classes import Spellings
from al_jax.project.student import Student


def main(call: Call) -> None:
    found = _of_project(call) if Workdir(call.workdir).project.exists() else _of_run(call)
    if parallel.is_leader():
        print(json.dumps(found))


def _of_project(call: Call) -> dict[str, Any]:
    student = Student(open_project(call))
    grades = (
        _on_inputs(student.classifier(), call.inputs, True) if call.inputs else student.accuracy()
    )
    return {"labels": len(student.standing.taught), **grades}


def _of_run(call: Call) -> dict[str, Any]:
    manifest, classifier, record = finished_run.restore(call)
    if call.inputs:
        return record | _on_inputs(classifier, call.inputs, False)
    dataset = dataset_of(manifest, call.data)
    grades = grade(classifier.score(dataset.test), dataset.test_labels, manifest.classes)
    return {**record, "images": len(dataset.test), **grades}


def _on_inputs(classifier: Classifier, inputs: str, still_labelling: bool) -> dict[str, Any]:
    """While labelling, a class that has no label yet counts as missed."""
    items = data.load_for_evaluation(dataclasses.replace(classifier.config.data, source=inputs))
    classes = classifier.classes
    spelt = Spellings(classes) if still_labelling else str
    strange = sorted({spelt(name) for name in items.labels.astype(str).tolist()} - {*classes})
    if strange and not still_labelling:
        raise unknown("class", strange[0], classes)
    found, probabilities = classifier.classify(items)
    number = {name: label for label, name in enumerate([*classes, *strange])}
    labels = np.array([number[spelt(name)] for name in found.labels.astype(str).tolist()])
    return {"images": len(labels), **grade(probabilities, labels, list(number))}
