"""The report's numbers as CSV files, unrounded and as fractions."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

from al_jax.project.sheets import csv_files
from al_jax.report import statistics
from al_jax.report.comparison import Comparison, Curve, by_recipe


def files(comparisons: list[Comparison]) -> dict[str, bytes]:
    sheets = {
        "summary.csv": (
            "recipe,labels,runs,mean,stderr,median_mean,step,seeds,name,comparison,unfinished",
            _summary,
        ),
        "classes.csv": ("recipe,labels,class,runs,mean,stderr,name,comparison", _classes),
        "pairs.csv": ("name,against,labels,pairs,difference,stderr,low,high,comparison", _pairs),
    }
    return {
        name: _write(
            header.split(","),
            (list(map(_cell, row)) for each in comparisons for row in rows(each)),
        )
        for name, (header, rows) in sheets.items()
    }


def _summary(comparison: Comparison) -> Iterator[tuple]:
    for recipe, curve in _recipes(comparison):
        medians = statistics.means(curve, "median_accuracy")
        for labels, found in statistics.means(curve).items():
            steps = curve.scores(labels, "step")
            step, seeds = max(steps.values()), " ".join(map(str, steps))
            yield (
                recipe,
                labels,
                *_figures(found),
                medians[labels].value,
                step,
                seeds,
                curve.name,
                comparison.title,
                curve.unfinished,
            )


def _classes(comparison: Comparison) -> Iterator[tuple]:
    for recipe, curve in _recipes(comparison):
        for labels in curve.rounds:
            for name, found in statistics.class_means(curve, labels).items():
                yield recipe, labels, name, *_figures(found), curve.name, comparison.title


def _pairs(comparison: Comparison) -> Iterator[tuple]:
    for curve, other in itertools.permutations(comparison.drawn, 2):
        for labels, found in statistics.differences(curve, other).items():
            yield (
                curve.name,
                other.name,
                labels,
                *_figures(found),
                *(found.interval or (None, None)),
                comparison.title,
            )


def _recipes(comparison: Comparison) -> Iterator[tuple[str, Curve]]:
    """Each recipe with all its rounds, also where a curve joins several."""
    for curve in comparison.curves:
        for recipe in by_recipe(curve.runs, curve.name):
            yield max(recipe.runs, key=lambda run: len(run.budgets)).recipe, recipe


def _figures(found: statistics.Mean) -> tuple[int, float, float | None]:
    return found.runs, found.value, found.stderr


def _cell(value: Any) -> Any:
    # With an exponent, a negative number would be escaped as a formula.
    return f"{value:.10f}" if isinstance(value, float) else "" if value is None else value


# These are for scripts, which would take a byte-order mark for a part of the first name.
_write = functools.partial(csv_files.write, for_excel=False)
