"""The classifier over frozen embeddings. docs/pretrained.md gives the method and its reasons.

A teacher, kernel regression on the smoothed views, labels the whole pool. Each view's head is a
linear discriminant of those labels, which needs no graph, plus a kernel term that grows with the
labels. The heads' logits add up.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from al_jax.learners.graph import calibration
from al_jax.learners.graph.views import View
from al_jax.utils.vectors import in_blocks, unit_rows

SMOOTHED_SHARE, RIDGE, SHRINKAGE = 0.3, 0.05, 0.5
# The kernel term's weight in logits, and the labels a class at which it reaches half of that.
KERNEL_WEIGHT, KERNEL_HALFWAY = 14, 24
MOST_ANCHORS = 4096
# Before any label, the class names count in full. This many labels' worth of belief says so.
TRUST_IN_NAMES = 1
# The score of a class that cannot be predicted.
NEVER = -1e6
Rows = np.ndarray | slice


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
    views: Mapping[str, View],
    weights: Mapping[str, float],
    rows: np.ndarray,
    labels: np.ndarray,
    classes: int,
    zero_shot: np.ndarray | None = None,
) -> tuple[dict[str, GraphHead], np.ndarray]:
    """A head for each view in `weights`, and probabilities for the `rows`, each without its label.

    `zero_shot` is the pool's probabilities by the class names alone. With it, no label is needed.
    """
    size = len(views[next(iter(weights))].points)
    sample = np.random.default_rng(0).permutation(size)[: calibration.SAMPLE]
    counts, kept = np.bincount(labels, minlength=classes), evenly(labels)[:MOST_ANCHORS]
    anchor_rows, targets = rows[kept], _balanced_targets(labels[kept], classes)
    prior = np.zeros((size, classes), np.float32) if zero_shot is None else zero_shot
    is_known = (counts > 0) | (zero_shot is not None)

    kernels = {name: teacher_kernel(views[name], anchor_rows) for name in weights}
    scores, left_out = _regress(_mixed(kernels, weights), anchor_rows, targets, prior)
    scores = np.where(is_known, scores, NEVER)
    pseudo_labels = scores.argmax(axis=1)
    pseudo_labels[rows] = labels
    is_predicted = np.bincount(pseudo_labels, minlength=classes) > 0

    held_out = scores[rows]
    held_out[kept] = np.where(is_known, left_out, NEVER)
    # The only label of its class cannot be predicted from the others, but it can from its name.
    testable, known = (counts[labels] > 1) | (zero_shot is not None), int(is_known.sum())
    sharpness = calibration.sharpness(held_out[testable], labels[testable], scores[sample], known)
    held_out_probabilities = special.softmax(sharpness * held_out, axis=1)
    held_out_probabilities[~testable] = np.eye(classes)[labels[~testable]]
    confidence = calibration.mean_confidence(sharpness * scores[sample])

    def scale_for(logits: np.ndarray, wanted: float) -> float:
        return calibration.scale_for(logits[:, is_predicted], wanted)

    # Each view's discriminant is made as confident as the teacher, so that only its weight counts.
    discriminants, linear_logits = {}, np.zeros((len(sample), classes))
    for name, weight in weights.items():
        linear, bias = discriminant(views[name].points, pseudo_labels, classes)
        logits = views[name].points[sample] @ linear + bias
        scale = weight * scale_for(logits, confidence)
        discriminants[name] = scale * linear, scale * bias
        linear_logits += scale * logits
    linear_scale = scale_for(linear_logits, confidence)

    plain = _mixed({name: _plain_kernel(views[name], anchor_rows) for name in weights}, weights)
    dual = np.linalg.solve(ridged(plain(anchor_rows)), targets)
    kernel_scale = KERNEL_WEIGHT * len(rows) ** 2 / (len(rows) ** 2 + (KERNEL_HALFWAY * known) ** 2)
    logits = linear_scale * linear_logits + kernel_scale * plain(sample) @ dual

    # A name is worth about a label.
    labels_a_class = len(rows) / known + (zero_shot is not None)
    confidence = calibration.expected_accuracy(confidence, labels_a_class)
    scale = scale_for(logits, confidence)

    heads = {}
    for name, (linear, bias) in discriminants.items():
        head = GraphHead(
            mean=views[name].mean,
            metric=views[name].geometry.metric,
            linear=scale * linear_scale * linear,
            bias=np.where(is_predicted, scale * linear_scale * bias, NEVER),
            anchors=views[name].measured(anchor_rows),
            coefficients=scale * kernel_scale * weights[name] * dual,
        )
        heads[name] = GraphHead(*(array.astype(np.float32) for array in head))
    return heads, held_out_probabilities


def teacher_kernel(view: View, anchor_rows: np.ndarray) -> Callable[[Rows], np.ndarray]:
    """From pool rows to their similarity with the anchors."""
    plain, smoothed = _plain_kernel(view, anchor_rows), view.geometry.smoothed
    anchors = smoothed[anchor_rows]
    return lambda rows: (
        (1 - SMOOTHED_SHARE) * plain(rows) + SMOOTHED_SHARE * _kernel(smoothed[rows], anchors, 1)
    )


def discriminant(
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


def ridged(kernel: np.ndarray) -> np.ndarray:
    return kernel + RIDGE * np.eye(len(kernel))


def evenly(labels: np.ndarray) -> np.ndarray:
    """An order that takes the classes in turn."""
    order = np.argsort(labels, kind="stable")
    turns = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return order[np.argsort(turns, kind="stable")]


def _balanced_targets(labels: np.ndarray, classes: int) -> np.ndarray:
    """One-hot, and larger for a class with few labels, which its neighbours would drown out."""
    counts = np.bincount(labels, minlength=classes)[labels]
    usual = counts.sum() / max(len(counts), 1)
    return np.eye(classes)[labels] * np.sqrt(usual / counts)[:, None]


def _regress(
    kernel: Callable[[Rows], np.ndarray], rows: np.ndarray, targets: np.ndarray, prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Scores for the pool, and for each of the labelled `rows` when it is left out.

    The regression is of what remains of the targets after a multiple of the `prior`.
    """
    inverse = np.linalg.inv(ridged(kernel(rows)))
    # The multiple is its generalised least-squares fit.
    projected = inverse @ prior[rows]
    fitted, possible = np.vdot(projected, targets), np.vdot(projected, prior[rows])
    trust = float(np.clip((fitted + TRUST_IN_NAMES) / (possible + TRUST_IN_NAMES), 0, 1))
    dual = (inverse @ targets - trust * projected).astype(np.float32)
    scores = in_blocks(lambda index: kernel(index) @ dual + trust * prior[index], len(prior))
    return scores, targets - dual / np.diag(inverse)[:, None]


def _mixed(
    kernels: Mapping[str, Callable[[Rows], np.ndarray]], weights: Mapping[str, float]
) -> Callable[[Rows], np.ndarray]:
    return lambda rows: np.add.reduce([weights[name] * kernels[name](rows) for name in kernels])


def _plain_kernel(view: View, anchor_rows: np.ndarray) -> Callable[[Rows], np.ndarray]:
    anchors = view.measured(anchor_rows)
    return lambda rows: _kernel(view.measured(rows), anchors, 2)


def _kernel(points: np.ndarray, others: np.ndarray, squared_width: float) -> np.ndarray:
    return np.exp((points @ others.T - 1) * (2 / squared_width))
