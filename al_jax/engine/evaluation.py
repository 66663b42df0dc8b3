"""Grades a classifier against true labels."""

import dataclasses
import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from al_jax import data
from al_jax.classifier import Classifier
from al_jax.data.catalogue import Catalogue

log = logging.getLogger(__name__)


def grade(probabilities: np.ndarray, labels: np.ndarray, classes: list[str]) -> dict[str, Any]:
    """The accuracy over all images, and over those of each class that has some."""
    correct = probabilities.argmax(axis=1) == labels
    return {
        "accuracy": float(correct.mean()),
        "class_accuracy": {
            classes[label]: float(correct[labels == label].mean()) for label in np.unique(labels)
        },
    }


def labelled_inputs(classifier: Classifier, name: str) -> tuple[Catalogue, list[str]]:
    """The images of `--inputs` to evaluate on, and their class names as they are spelt there."""
    items = data.load_for_evaluation(dataclasses.replace(classifier.config.data, source=name))
    return items, np.unique(items.labels.astype(str)).tolist()


def grade_inputs(
    classifier: Classifier,
    items: Catalogue,
    class_of_name: dict[str, str],
    training_hashes: np.ndarray | None,
    own_embeddings: Mapping[str, np.ndarray] | None = None,
) -> dict[str, Any]:
    """Also counts the `items` whose pixel hashes are among those trained on, if these are known."""
    files, (probabilities, _) = classifier.classify(items, own_embeddings)
    every_class = list(dict.fromkeys([*classifier.classes, *class_of_name.values()]))
    number = {name: every_class.index(each) for name, each in class_of_name.items()}
    labels = np.array([number[name] for name in files.labels.astype(str).tolist()])
    overlap = None
    if training_hashes is not None:
        overlap = int(np.isin(files.pixel_hashes, training_hashes).sum())
    if overlap:
        log.warning(
            "%d of these %d images were also used in training, which flatters the accuracy.",
            overlap,
            len(labels),
        )
    grades = grade(probabilities, labels, every_class)
    return {"images": len(labels), "also_in_training": overlap, **grades}
