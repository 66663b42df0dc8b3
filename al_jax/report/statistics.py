"""Means over seeds, paired differences, and summaries of a learning curve."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from scipy import special

from al_jax.report.comparison import Curve
from al_jax.report.runs import Replicate

NORMAL_95 = float(special.ndtri(0.975))


class Mean(NamedTuple):
    runs: int
    value: float
    seed_error: float = 0  # The standard error over seeds.
    test_error: float = 0  # That of the test set as a sample, where seeds say too little.

    @property
    def stderr(self) -> float | None:
        """None if there is nothing to go on. It is never zero."""
        return math.hypot(self.seed_error, self.test_error) or None

    @property
    def interval(self) -> tuple[float, float] | None:
        """Student's 95% interval, widened by any `test_error`."""
        if self.stderr is None:
            return None
        by_seeds = float(special.stdtrit(self.runs - 1, 0.975)) * self.seed_error
        reach = math.hypot(by_seeds, NORMAL_95 * self.test_error)
        return self.value - reach, self.value + reach


class Scores(NamedTuple):
    """Test accuracies of a curve's runs, or figures that are means of those."""

    curve: Curve
    by_seed: Mapping[Replicate, float]

    @property
    def test_variance(self) -> float:
        """Agresti and Coull's, which is not zero at 100%. Zero if the size is unknown."""
        if (size := self.curve.test_images) is None:
            return 0
        share = (size * float(np.mean(list(self.by_seed.values()))) + 2) / (size + 4)
        return share * (1 - share) / (size + 4)


def mean(values: Iterable[float], *sources: Scores) -> Mean | None:
    """Counts the test error of the `sources` of the values if their seeds change little."""
    sample = np.fromiter(values, float)
    if (runs := len(sample)) < 2:
        return Mean(1, float(sample[0])) if runs else None
    seed_error = float(sample.std(ddof=1)) / math.sqrt(runs) if np.ptp(sample) > 1e-9 else 0
    if seed_error and not any(each.curve.is_nearly_deterministic for each in sources):
        return Mean(runs, float(sample.mean()), seed_error)
    test_error = math.sqrt(sum(each.test_variance for each in sources))
    return Mean(runs, float(sample.mean()), seed_error, test_error)


def mean_of(scores: Scores) -> Mean | None:
    return mean(scores.by_seed.values(), scores)


def difference(ours: Scores, theirs: Scores) -> Mean | None:
    """Over the seeds that both have."""
    seeds = [seed for seed in ours.by_seed if seed in theirs.by_seed]
    return mean((ours.by_seed[seed] - theirs.by_seed[seed] for seed in seeds), ours, theirs)


def at(curve: Curve, labels: int, field: str = "accuracy") -> Scores:
    return Scores(curve, curve.scores(labels, field))


def differences(curve: Curve, other: Curve) -> dict[int, Mean]:
    """By label count, where they share a seed."""
    found = {n: difference(at(curve, n), at(other, n)) for n in curve.rounds}
    return {labels: each for labels, each in found.items() if each}


def means(curve: Curve, field: str = "accuracy") -> dict[int, Mean]:
    found = {labels: mean_of(at(curve, labels, field)) for labels in curve.rounds}
    return {labels: each for labels, each in found.items() if each}


def shared_range(curves: list[Curve]) -> tuple[int, int] | None:
    """The label counts that every finished run spans, in curves of two or more points.

    Unfinished runs have a say only if no curve has a finished one.
    """
    curves = [curve for curve in curves if len(curve.rounds) > 1]
    spans = [span for curve in curves if (span := _finished_span(curve))]
    spans = spans or [(min(curve.rounds), max(curve.rounds)) for curve in curves]
    if not spans:
        return None
    low, high = max(first for first, _ in spans), min(last for _, last in spans)
    return (low, high) if low < high else None


def _finished_span(curve: Curve) -> tuple[int, int] | None:
    ends = [sum(run.budgets) for run in curve.runs if run.is_finished]
    if "budgets" in curve.settings:
        ends = [end for end in ends if end > min(curve.rounds)]
        return (min(curve.rounds), min(ends)) if ends else None
    # With a run for each label count, the curve is whole once each count has a finished one.
    is_whole = {sum(run.budgets) for run in curve.runs} == set(ends)
    return (min(ends), max(ends)) if is_whole else None


def areas(curve: Curve, low: int, high: int) -> Scores:
    """For each seed that spans the range, the area under its straight-line curve over the width."""
    found = {}
    for seed in curve.seeds:
        counts = [labels for labels, seeds in curve.rounds.items() if seed in seeds]
        if counts and counts[0] <= low and high <= counts[-1]:
            grid = np.unique(np.clip(counts, low, high))
            heights = np.interp(grid, counts, [curve.scores(labels)[seed] for labels in counts])
            found[seed] = float(np.trapezoid(heights, grid)) / (high - low)
    return Scores(curve, found)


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
    names = dict.fromkeys(name for each in graded for name in each)
    return {name: m for name in names if (m := mean(g[name] for g in graded if name in g))}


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
