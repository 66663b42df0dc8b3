"""The tables of a comparison, as text that the page and LaTeX both set."""

import re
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

    def pieces(self, width: int) -> list["Table"]:
        """The table cut so that each piece's numbers take about `width` characters across.

        Each piece repeats the columns of text. A cell may break before its ± or [.
        """
        groups: list[list[int]] = [[]]
        used = 0
        for column, title in enumerate(self.header):
            if column in self.text_columns:
                continue
            lines = [line for row in self.rows for line in re.split(" (?=[±[])", row[column])]
            needed = 2 + max(map(len, [*lines, *title.split()]))
            if used + needed > width and groups[-1]:
                groups.append([])
                used = 0
            groups[-1].append(column)
            used += needed
        return [self._with_columns(sorted([*self.text_columns, *group])) for group in groups]

    def _with_columns(self, columns: list[int]) -> "Table":
        return self._replace(
            header=[self.header[column] for column in columns],
            rows=[[row[column] for column in columns] for row in self.rows],
            text_columns=tuple(columns.index(column) for column in self.text_columns),
        )


def accuracy(comparison: Comparison) -> Table:
    counts, rows = comparison.label_counts, []
    for curve in comparison.drawn:
        found, seeds = statistics.means(curve), len(curve.seeds)
        rows.append([curve.caption, str(seeds), *(_percent(found.get(n), seeds) for n in counts)])
    return Table(
        "Accuracy",
        "Test accuracy in percent of each round's last averaged weights: mean ± standard error "
        "over seeds. (n) counts the seeds where not all have got so far." + _test_error_note(rows),
        ["Method, start → strategy", "Seeds", *(f"{n:,} labels" for n in counts)],
        rows,
    )


def against_papers(figures: list[Published]) -> Table:
    rows = []
    for each in figures:
        ours = each.curve and statistics.mean_of(
            statistics.at(each.curve, each.labels, STATISTIC[each.paper])
        )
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
            rows.append(
                [curve.caption, baseline.caption, *(_signed(m, len(curve.seeds)) for m in found)]
            )
    return Table(
        "Difference from random picks",
        "Points of accuracy, paired by seed, with Student's 95% interval. * marks an interval that "
        "excludes zero; none is corrected for the number of comparisons. The baseline differs only "
        "in how it picks." + _test_error_note(rows),
        ["Recipe", "Baseline", *(f"{n:,} labels" for n in counts)],
        rows,
        (0, 1),
    )


def efficiency(comparison: Comparison, targets: Sequence[float]) -> Table:
    span, rows = statistics.shared_range(comparison.drawn), []
    targets = targets or _round_targets(comparison)
    for curve in comparison.drawn:
        area = gain = None
        if span:
            area = statistics.mean_of(ours := statistics.areas(curve, *span))
            if baseline := comparison.baseline(curve):
                gain = statistics.difference(ours, statistics.areas(baseline, *span))
        rows.append(
            [
                curve.caption,
                _percent(area, len(curve.seeds)),
                _signed(gain, len(curve.seeds)),
                *(_needed(curve, target) for target in targets),
            ]
        )
    meaning = (
        f"The area under the curve is the mean accuracy from {span[0]:,} to {span[1]:,} labels."
        if span
        else "The curves share no range of label counts, and so have no area under the curve."
    )
    return Table(
        "Label efficiency",
        f"{meaning} The labels needed are interpolated on the mean curve." + _test_error_note(rows),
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
        "Runs of one recipe differ only in their seed; 0/2 is seed 0 on split 2. The last column "
        "has every further setting in which it differs from the commonest here.",
        ["Name", "Recipe", "Seeds", "Settings"],
        rows,
        (0, 1, 2, 3),
    )


def _mark(found: Mean) -> str:
    return "†" if found.test_error else ""


def _test_error_note(rows: list[list[str]]) -> str:
    if not any("†" in cell for row in rows for cell in row[1:]):
        return ""
    return " † Seeds change little here, so this also counts the test set's sampling error."


def _progress(run: Run) -> str:
    done = f"{len(run.rounds)} of {len(run.budgets)} rounds"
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
    return f"≤ {labels:,}" if labels == min(curve.rounds) else f"{labels:,}"


def _percent(found: Mean | None, seeds: int) -> str:
    if found is None:
        return NOTHING
    error = "" if found.stderr is None else f" ± {100 * found.stderr:.2f}{_mark(found)}"
    return f"{100 * found.value:.2f}{error}{_fewer_runs(found, seeds)}"


def _signed(found: Mean | None, seeds: int) -> str:
    if found is None:
        return NOTHING
    text = f"{100 * found.value:+.2f}"
    if found.interval:
        low, high = found.interval
        star = "*" if low > 0 or high < 0 else ""
        text += f" [{100 * low:+.2f}, {100 * high:+.2f}]{star}{_mark(found)}"
    return text.replace("-", "−") + _fewer_runs(found, seeds)


def _fewer_runs(found: Mean, seeds: int) -> str:
    return f" ({found.runs})" if found.runs < seeds else ""
