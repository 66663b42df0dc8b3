"""`al_jax eval`: the accuracy of an experiment's round, or of what a person's labels taught."""

import dataclasses
import json
import logging
import unicodedata
from typing import Any

import numpy as np

from al_jax import data, parallel
from al_jax.classifier import Classifier
from al_jax.commands import Call, finished_run
from al_jax.commands.project import open_project
from al_jax.errors import UserError, unknown
from al_jax.experiment.oracle import grade
from al_jax.experiment.rounds import dataset_of
from al_jax.experiment.workdir import Workdir
from al_jax.labels import classes
from al_jax.project.student import Student

log = logging.getLogger(__name__)


def main(call: Call) -> None:
    found = _of_project(call) if Workdir(call.workdir).project.exists() else _of_run(call)
    if parallel.is_leader():
        print(json.dumps(found))


def _of_project(call: Call) -> dict[str, Any]:
    student = Student(open_project(call))
    taught = list(student.standing.taught)
    if not call.inputs:
        return {"labels": len(taught), **student.accuracy()}
    classifier, digests = student.classifier(), student.pool.digests[taught]
    spelling = classes.Spellings(student.classes)
    items = _labelled_inputs(classifier, call.inputs)
    # A class that has no label yet counts as missed.
    names = {
        name: spelling(student.labels.current_name(classes.tidy(name)))
        for name in np.unique(items.labels.astype(str)).tolist()
    }
    if new := sorted({*names.values()} - {*student.classes}):
        log.warning("No label teaches these classes, so they score 0: %s.", ", ".join(new))
    return {"labels": len(taught), **_graded(classifier, items, names, digests)}


def _of_run(call: Call) -> dict[str, Any]:
    manifest, classifier, record = finished_run.restore(call)
    if not call.inputs:
        dataset = dataset_of(manifest, call.data)
        grades = grade(classifier.score(dataset.test), dataset.test_labels, manifest.classes)
        return {**record, "images": len(dataset.test), **grades}

    items = _labelled_inputs(classifier, call.inputs)
    # macOS stores accents apart from their letters.
    known = {unicodedata.normalize("NFC", name): name for name in manifest.classes}
    names = {}
    for name in np.unique(items.labels.astype(str)).tolist():
        if (composed := unicodedata.normalize("NFC", name)) not in known:
            raise unknown("class", name, manifest.classes)
        names[name] = known[composed]
    try:
        digests = dataset_of(manifest, call.data).pool_digests
    except UserError as error:
        log.warning("Cannot tell whether the run trained on these images. %s", error)
        digests = None
    return record | _graded(classifier, items, names, digests)


def _labelled_inputs(classifier: Classifier, inputs: str) -> data.Catalogue:
    return data.load_for_evaluation(dataclasses.replace(classifier.config.data, source=inputs))


def _graded(
    classifier: Classifier,
    items: data.Catalogue,
    class_of_name: dict[str, str],
    training_digests: np.ndarray | None,
) -> dict[str, Any]:
    found, probabilities = classifier.classify(items)
    every_class = list(dict.fromkeys([*classifier.classes, *class_of_name.values()]))
    number = {name: every_class.index(each) for name, each in class_of_name.items()}
    labels = np.array([number[name] for name in found.labels.astype(str).tolist()])
    overlap = None
    if training_digests is not None:
        overlap = int(np.isin(found.digests, training_digests).sum())
    if overlap:
        log.warning(
            "%d of these %d images were also used in training, which flatters the accuracy.",
            *(overlap, len(labels)),
        )
    grades = grade(probabilities, labels, every_class)
    return {"images": len(labels), "also_in_training": overlap, **grades}
