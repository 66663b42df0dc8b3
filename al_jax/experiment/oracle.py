"""The two places that see hidden labels: the oracle and evaluation."""

from typing import Any

import numpy as np


class HiddenLabels:
    """An oracle that answers from the dataset."""

    def __init__(self, labels: np.ndarray) -> None:
        self._labels = labels

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return self._labels[rows]


def grade_pseudo_labels(taught: np.ndarray, labels: np.ndarray) -> dict[str, float | None]:
    """The share of guesses that were `taught` (not -1), and the accuracy of those."""
    if not len(taught):
        return {}
    used = taught >= 0
    accuracy = float((taught == labels)[used].mean()) if used.any() else None
    return {"pseudo_label_rate": float(used.mean()), "pseudo_label_accuracy": accuracy}


def grade(probabilities: np.ndarray, labels: np.ndarray, classes: list[str]) -> dict[str, Any]:
    """The accuracy over all images, and over those of each class that has some."""
    correct = probabilities.argmax(axis=1) == labels
    return {
        "accuracy": float(correct.mean()),
        "class_accuracy": {
            classes[label]: float(correct[labels == label].mean()) for label in np.unique(labels)
        },
    }
