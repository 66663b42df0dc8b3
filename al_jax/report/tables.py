"""The tables of a comparison, as text that the page and LaTeX both set."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from al_jax.report import statistics
from al_jax.report.comparison import IDENTITY, Comparison, Curve, grouped, majority, shown
from al_jax.report.published import STATISTIC, Published
from al_jax.report.runs import Run
from al_jax.report.statistics import Mean

NOTHING = "–"
ROUND_TARGETS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99)


class Table(NamedTuple):
    title: str
    caption: str
    header: list[str]
    rows: list[list[str]]
    text_columns: tuple[int, ...] = (0,)  # The others hold numbers.


def accuracy(comparison: Comparison) -> Table:
    counts, rows = comparison.label_counts, []
    for curve in comparison.drawn:
        found, seeds = statistics.means(curve), len(curve.seeds)
        rows.append([curve.name, str(seeds), *(_percent(found.get(n), seeds) for n in counts)])
    return Table(
        "Accuracy",
        "Test accuracy in percent of each round's last averaged weights: mean ± standard error "
        "over seeds. (n) counts the seeds where not all have got so far.",
        ["Method, start → strategy", "Seeds", *(f"{n:,} labels" for n in counts)],
        rows,
    )


def against_papers(figures: list[Published]) -> Table:
    rows = []
    for each in figures:
        scores = each.curve.scores(each.labels, STATISTIC[each.paper]) if each.curve else {}
        ours = statistics.mean(scores.values())
        result = [_percent(ours, ours.runs), str(ours.runs)] if ours else ["not run", ""]
        departures = ", ".join(each.departures) or "none" if ours else ""
        rows.append([each.paper, each.row, f"{each.labels:,}", each.printed, *result, departures])
    return Table(
        "Against the papers",
        "For Buchert et al., each run gives the median of its last evaluations, as in the paper.",
        ["Paper", "Row", "Labels", "Published", "Here", "Seeds", "Departures from the paper"],
        rows,
        (0, 1, 6),
    )


def against_random(comparison: Comparison) -> Table:
    counts, rows = comparison.label_counts, []
    for curve in comparison.drawn:
        if baseline := comparison.baseline(curve):
            found = map(statistics.differences(curve, baseline).get, counts)
            rows.append([curve.name, baseline.name, *(_signed(m, len(curve.seeds)) for m in found)])
    return Table(
        "Difference from random picks",
        "Points of accuracy, paired by seed, with Student's 95% interval. * marks an interval that "
        "excludes zero; none is corrected for the number of comparisons. The baseline differs only "
        "in how it picks.",
        ["Recipe", "Baseline", *(f"{n:,} labels" for n in counts)],
        rows,
        (0, 1),
    )


def efficiency(comparison: Comparison, targets: Sequence[float]) -> Table:
    span, rows = statistics.shared_range(comparison.drawn), []
    targets = targets or _round_targets(comparison)
    for curve in comparison.drawn:
        areas = statistics.areas(curve, *span) if span else {}
        baseline = comparison.baseline(curve)
        theirs = statistics.areas(baseline, *span) if span and baseline else {}
        rows.append(
            [
                curve.name,
                _percent(statistics.mean(areas.values()), len(curve.seeds)),
                _signed(statistics.difference(areas, theirs), len(curve.seeds)),
                *(_needed(curve, target) for target in targets),
            ]
        )
    area = (
        f"The area under the curve is the mean accuracy from {span[0]:,} to {span[1]:,} labels."
        if span
        else "The curves share no range of label counts, and so have no area under the curve."
    )
    return Table(
        "Label efficiency",
        f"{area} The labels needed are interpolated on the mean curve.",
        ["Recipe", "Area", "Less random's", *(f"Labels for {100 * t:g}%" for t in targets)],
        rows,
    )


def recipes(comparison: Comparison) -> Table:
    usual, rows = majority(comparison.curves), []
    for curve in comparison.curves:
        unusual = ", ".join(_unusual(curve, usual))
        for runs in grouped(curve.runs, lambda run: run.recipe):
            seeds = ", ".join(map(_progress, runs))
            rows.append([curve.name, runs[0].recipe, seeds, unusual or NOTHING])
    return Table(
        "Recipes",
        "Runs of one recipe differ only in their seed. The last column has every further setting "
        "in which it differs from the commonest here.",
        ["Name", "Recipe", "Seeds", "Settings"],
        rows,
        (0, 1, 2, 3),
    )


def _progress(run: Run) -> str:
    done = f"{len(run.rounds)} of {len(run.manifest.config.budgets)} rounds"
    return str(run.seed) if run.is_finished else f"{run.seed} (unfinished: {done})"


def _unusual(curve: Curve, usual: dict[str, Any]) -> list[str]:
    pairs = (pair for pair in curve.settings.items() if pair not in usual.items())
    return [shown(name, value) for name, value in pairs if name not in IDENTITY]


def _round_targets(comparison: Comparison) -> list[float]:
    """The four highest round accuracies that some curve reaches, and that not all start above."""
    values = [m.value for curve in comparison.drawn for m in statistics.means(curve).values()]
    low, high = min(values, default=0), max(values, default=0)
    return [target for target in ROUND_TARGETS if low < target <= high][-4:]


def _needed(curve: Curve, target: float) -> str:
    labels = statistics.labels_to_reach(curve, target)
    if labels is None:
        return f"> {max(curve.rounds):,}"
    return "≤ " * (labels == min(curve.rounds)) + f"{labels:,}"


def _percent(found: Mean | None, seeds: int) -> str:
    if found is None:
        return NOTHING
    error = "" if found.stderr is None else f" ± {100 * found.stderr:.2f}"
    return f"{100 * found.value:.2f}{error}" + f" ({found.runs})" * (found.runs < seeds)


def _signed(found: Mean | None, seeds: int) -> str:
    if found is None:
        return NOTHING
    text = f"{100 * found.value:+.2f}"
    if found.interval:
        low, high = found.interval
        text += f" [{100 * low:+.2f}, {100 * high:+.2f}]" + "*" * (low > 0 or high < 0)
    return text.replace("-", "−") + f" ({found.runs})" * (found.runs < seeds)
