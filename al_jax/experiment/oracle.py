"""What sees the pool's hidden labels: the oracle, and the grading of pseudo-labels."""

import numpy as np


class HiddenLabels:
    """An oracle that answers from the dataset."""

    def __init__(self, labels: np.ndarray) -> None:
        self._labels = labels

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return self._labels[rows]


def grade_pseudo_labels(pseudo_labels: np.ndarray, labels: np.ndarray) -> dict[str, float | None]:
    """The share of `pseudo_labels` that the loss used (not -1), and the accuracy of those."""
    if not len(pseudo_labels):
        return {}
    used = pseudo_labels >= 0
    accuracy = float((pseudo_labels == labels)[used].mean()) if used.any() else None
    return {"pseudo_label_rate": float(used.mean()), "pseudo_label_accuracy": accuracy}
