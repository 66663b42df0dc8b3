"""The classifier over frozen embeddings. docs/pretrained.md gives the method and its reasons.

A teacher, kernel regression on the smoothed embeddings, labels the whole pool. The head is a linear
discriminant of those labels, which needs no graph, plus a kernel term that grows with the labels.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from al_jax.learners.graph import calibration
from al_jax.learners.graph.geometry import Geometry
from al_jax.utils.vectors import in_blocks, unit_rows

SMOOTHED_SHARE, RIDGE, SHRINKAGE = 0.3, 0.05, 0.5
# The kernel term's weight in logits, and the labels a class at which it reaches half of that.
KERNEL_WEIGHT, KERNEL_HALFWAY = 14, 24
MOST_ANCHORS = 4096
# The score of a class that has no label.
NEVER = -1e6


class GraphHead(NamedTuple):
    mean: np.ndarray  # [D]
    metric: np.ndarray  # [D, D]
    linear: np.ndarray  # [D, C]
    bias: np.ndarray  # [C]
    anchors: np.ndarray  # [A, D]: labelled images, under the metric.
    coefficients: np.ndarray  # [A, C]

    def logits(self, points: np.ndarray) -> np.ndarray:
        """Of centred embeddings of unit length."""
        kernel = _kernel(unit_rows(points @ self.metric), self.anchors, 2)
        return points @ self.linear + self.bias + kernel @ self.coefficients


def fit(
    mean: np.ndarray,
    points: np.ndarray,
    geometry: Geometry,
    rows: np.ndarray,
    labels: np.ndarray,
    classes: int,
) -> tuple[GraphHead, np.ndarray]:
    """The head, and the teacher's probabilities for the labelled `rows`, each without its label."""
    counts, kept = np.bincount(labels, minlength=classes), _evenly(labels)[:MOST_ANCHORS]
    absent, targets = np.where(counts, 0, NEVER), np.eye(classes)[labels[kept]]
    anchors = unit_rows(points[rows[kept]] @ geometry.metric)
    scores, left_out = _teach(points, geometry, rows[kept], anchors, targets)
    scores += absent
    held_out = scores[rows]
    held_out[kept] = left_out + absent

    sample = np.random.default_rng(0).permutation(len(points))[: calibration.SAMPLE]
    # The only label of its class cannot be predicted from the others.
    testable, known = counts[labels] > 1, int(np.count_nonzero(counts))
    sharpness = calibration.sharpness(held_out[testable], labels[testable], scores[sample], known)
    confidence = calibration.mean_confidence(sharpness * scores[sample])
    held_out_probabilities = special.softmax(sharpness * held_out, axis=1)
    held_out_probabilities[~testable] = np.eye(classes)[labels[~testable]]

    def as_confident_as_teacher(head: GraphHead) -> GraphHead:
        scale = calibration.scale_for(head.logits(points[sample])[:, counts > 0], confidence)
        scaled = {name: scale * getattr(head, name) for name in ("linear", "bias", "coefficients")}
        return head._replace(**scaled)

    pseudo_labels = scores.argmax(axis=1)
    pseudo_labels[rows] = labels
    discriminant = _discriminant(points, pseudo_labels, classes)
    head = GraphHead(mean, geometry.metric, *discriminant, anchors[:0], targets[:0])
    weight = KERNEL_WEIGHT / (1 + (KERNEL_HALFWAY * known / len(rows)) ** 2)
    coefficients = weight * np.linalg.solve(_ridged(_kernel(anchors, anchors, 2)), targets)
    head = as_confident_as_teacher(head)._replace(anchors=anchors, coefficients=coefficients)
    head = as_confident_as_teacher(head)
    head = head._replace(bias=head.bias + absent)
    return GraphHead(*(array.astype(np.float32) for array in head)), held_out_probabilities


def _teach(
    points: np.ndarray,
    geometry: Geometry,
    rows: np.ndarray,
    anchors: np.ndarray,
    targets: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Class scores for the pool, and for each of the labelled `rows` when it is left out."""
    smoothed_anchors = geometry.smoothed[rows]

    def similarity(index: np.ndarray | slice) -> np.ndarray:
        plain = _kernel(unit_rows(points[index] @ geometry.metric), anchors, 2)
        smoothed = _kernel(geometry.smoothed[index], smoothed_anchors, 1)
        return (1 - SMOOTHED_SHARE) * plain + SMOOTHED_SHARE * smoothed

    inverse = np.linalg.inv(_ridged(similarity(rows)))
    dual = (inverse @ targets).astype(np.float32)
    scores = in_blocks(lambda index: similarity(index) @ dual, len(points))
    return scores, targets - dual / np.diag(inverse)[:, None]


def _discriminant(
    points: np.ndarray, labels: np.ndarray, classes: int
) -> tuple[np.ndarray, np.ndarray]:
    """Gaussian classes with one shrunken covariance. With no prior, no rare class is outvoted."""
    rows = np.arange(len(points))
    members = sparse.csr_array(
        (np.ones(len(rows), np.float32), (labels, rows)), (classes, len(rows))
    )
    sums = (members @ points).astype(np.float64)
    means = sums / np.maximum(members.sum(axis=1), 1)[:, None]
    within = (points.T @ points - sums.T @ means) / len(points)
    spherical = max(np.trace(within), 1e-4) / len(within) * np.eye(len(within))
    linear = np.linalg.solve((1 - SHRINKAGE) * within + SHRINKAGE * spherical, means.T)
    return linear, -(means.T * linear).sum(axis=0) / 2


def _ridged(kernel: np.ndarray) -> np.ndarray:
    return kernel + RIDGE * np.eye(len(kernel))


def _kernel(points: np.ndarray, others: np.ndarray, squared_width: float) -> np.ndarray:
    return np.exp((points @ others.T - 1) * (2 / squared_width))


def _evenly(labels: np.ndarray) -> np.ndarray:
    """An order that takes the classes in turn."""
    order = np.argsort(labels, kind="stable")
    turns = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return order[np.argsort(turns, kind="stable")]
