"""Turns class scores into probabilities that mean what they say, from very few labels."""

import numpy as np
from scipy import special

SAMPLE = 2048
# The prior's width, in the logarithm of the sharpness.
PRIOR_WIDTH = 0.3


def sharpness(held_out: np.ndarray, labels: np.ndarray, scores: np.ndarray, classes: int) -> float:
    """The likeliest factor from regression `scores` to logits, given some `held_out` ones.

    Its prior, which few labels leave almost as it is, was fitted on a range of public sets.
    """
    usual = (2.8 + 1.25 * np.log(classes)) / max(scores.max(axis=1).mean(), 0.05)

    def surprise(step: float) -> float:
        logs = special.log_softmax(usual * np.exp(step) * held_out[:SAMPLE], axis=1)
        likelihood = np.take_along_axis(logs, labels[:SAMPLE, None], axis=1).sum()
        return step**2 / (2 * PRIOR_WIDTH**2) - likelihood

    return float(usual * np.exp(min(np.linspace(-2, 1.5, 36), key=surprise)))


def expected_accuracy(confidence: float, labels_a_class: float) -> float:
    """The teacher's mean `confidence`, less something for the parts of classes with no label.

    The odds of an error are raised, as if each class had one more label to come.
    """
    return confidence / (confidence + (1 - confidence) * (1 + 1 / labels_a_class))


def mean_confidence(logits: np.ndarray) -> float:
    gaps = np.maximum(logits - logits.max(axis=1, keepdims=True), -50)
    return float(np.mean(1 / np.exp(gaps).sum(axis=1)))


def scale_for(logits: np.ndarray, confidence: float) -> float:
    """The factor at which the mean confidence is the one given, by bisection."""
    low, high = -12.0, 4.0
    for _ in range(14):
        middle = (low + high) / 2
        is_timid = mean_confidence(np.exp(middle) * logits) < confidence
        low, high = (middle, high) if is_timid else (low, middle)
    return float(np.exp(low))
