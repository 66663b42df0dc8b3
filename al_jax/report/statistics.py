"""Means over seeds, paired differences, and summaries of a learning curve."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from scipy import special

from al_jax.report.comparison import Curve


class Mean(NamedTuple):
    runs: int
    value: float
    stderr: float | None  # One run has none.

    @property
    def interval(self) -> tuple[float, float] | None:
        """Student's 95% interval."""
        if self.stderr is None:
            return None
        reach = float(special.stdtrit(self.runs - 1, 0.975)) * self.stderr
        return self.value - reach, self.value + reach


def mean(values: Iterable[float]) -> Mean | None:
    sample = np.fromiter(values, float)
    if not (runs := len(sample)):
        return None
    stderr = float(sample.std(ddof=1)) / math.sqrt(runs) if runs > 1 else None
    return Mean(runs, float(sample.mean()), stderr)


def difference(ours: Mapping[int, float], theirs: Mapping[int, float]) -> Mean | None:
    """Over the seeds that both have."""
    return mean(ours[seed] - theirs[seed] for seed in ours if seed in theirs)


def differences(curve: Curve, other: Curve) -> dict[int, Mean]:
    """By label count, where they share a seed."""
    found = {n: difference(curve.scores(n), other.scores(n)) for n in curve.rounds}
    return {labels: each for labels, each in found.items() if each}


def means(curve: Curve, field: str = "accuracy") -> dict[int, Mean]:
    found = {labels: mean(curve.scores(labels, field).values()) for labels in curve.rounds}
    return {labels: each for labels, each in found.items() if each}


def shared_range(curves: list[Curve]) -> tuple[int, int] | None:
    """The label counts that every curve of two or more points spans."""
    spans = [(min(c.rounds), max(c.rounds)) for c in curves if len(c.rounds) > 1]
    if not spans:
        return None
    low, high = max(first for first, _ in spans), min(last for _, last in spans)
    return (low, high) if low < high else None


def areas(curve: Curve, low: int, high: int) -> dict[int, float]:
    """For each seed that spans the range, the area under its straight-line curve over the width."""
    found = {}
    for seed in curve.seeds:
        counts = [labels for labels, seeds in curve.rounds.items() if seed in seeds]
        if counts and counts[0] <= low and high <= counts[-1]:
            grid = np.unique(np.clip(counts, low, high))
            heights = np.interp(grid, counts, [curve.scores(labels)[seed] for labels in counts])
            found[seed] = float(np.trapezoid(heights, grid)) / (high - low)
    return found


def labels_to_reach(curve: Curve, target: float) -> int | None:
    """Where the straight lines between the means first reach `target`, rounded up."""
    before = None
    for labels, found in means(curve).items():
        # A mean of equal accuracies may fall a rounding error short of them.
        if found.value >= target - 1e-9:
            if before is None:
                return labels
            share = (target - before[1]) / (found.value - before[1])
            return math.ceil(before[0] + share * (labels - before[0]) - 1e-6)
        before = labels, found.value
    return None


def class_means(curve: Curve, labels: int) -> dict[str, Mean]:
    """Of the classes that have test images."""
    graded = [each["class_accuracy"] for each in curve.rounds[labels].values()]
    return {name: m for name in graded[0] if (m := mean(each[name] for each in graded))}


def pseudo_labels(curve: Curve) -> tuple[dict[int, Mean], dict[int, Mean]]:
    """Their rate and their accuracy, by step."""
    rates: dict[int, list[float]] = {}
    accuracies: dict[int, list[float]] = {}
    for run in curve.longest_recipe:
        for each in run.rounds:
            # Runs made before 0.2.0 did not record them.
            for step, rate, accuracy in each.get("pseudo_labels", ()):
                rates.setdefault(step, []).append(rate)
                accuracies.setdefault(step, []).extend([] if accuracy is None else [accuracy])

    def by_step(values: dict[int, list[float]]) -> dict[int, Mean]:
        return {step: m for step in sorted(values) if (m := mean(values[step]))}

    return by_step(rates), by_step(accuracies)
