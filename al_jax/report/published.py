"""The papers' figures for a comparison's dataset, each beside the curve that reproduces it."""

import importlib
import re
from typing import Any, NamedTuple

from al_jax.learners import resolve
from al_jax.report.comparison import IDENTITY, Comparison, Curve, settings_of, shown

BUCHERT, YUAN = "Buchert et al.", "Yuan et al."
# The field of a round that each paper reports. Yuan et al. do not say.
STATISTIC = {BUCHERT: "median_accuracy", YUAN: "accuracy"}


class PaperDataset(NamedTuple):
    classes: int
    landmarks: set[str]  # Class names by which a copy under any name is known.
    configs: dict[str, str]  # By paper.


DATASETS = {
    "cifar10": PaperDataset(
        10, {"automobile", "frog"}, {BUCHERT: "diversity_cifar10", YUAN: "activematch_cifar10"}
    ),
    "cifar100": PaperDataset(100, {"aquarium_fish", "shrew"}, {YUAN: "activematch_cifar100"}),
    "caltech101": PaperDataset(101, {"accordion", "yin_yang"}, {BUCHERT: "diversity_caltech101"}),
}


class Published(NamedTuple):
    paper: str
    row: str
    labels: int
    printed: str  # In percent.
    curve: Curve | None
    departures: list[str]  # The curve's settings that are not the paper's.

    @property
    def percent(self) -> float:
        return float(self.printed.lstrip("≈"))


def published(comparison: Comparison) -> list[Published]:
    """The figures of each paper on this dataset, if some curve is one of its rows."""
    manifest = comparison.first_run.manifest
    source = re.sub(r"[^a-z0-9]", "", manifest.config.data.source.lower())
    names = {name.lower() for name in manifest.classes}
    found = []
    for name, dataset in DATASETS.items():
        if len(names) == dataset.classes and (name in source or dataset.landmarks <= names):
            for paper, config in dataset.configs.items():
                figures = _figures(paper, config, comparison.curves)
                found += figures if any(each.curve for each in figures) else []
    return found


def _figures(paper: str, config: str, curves: list[Curve]) -> list[Published]:
    module = importlib.import_module(f"al_jax.configs.{config}")
    found = []
    for row, figures in module.PUBLISHED.items():
        for labels, printed in figures.items():
            argument = f"{labels},{row}" if paper == YUAN and row != "all" else row
            wanted = settings_of(resolve(module.get_config(argument)))
            matches = [
                (_departures(curve, labels, wanted), curve)
                for curve in curves
                if _kind(curve.settings) == _kind(wanted)
                and (row != "all" or labels in curve.rounds)
            ]
            departures, curve = min(matches, key=lambda match: len(match[0]), default=([], None))
            found.append(Published(paper, row, labels, printed, curve, departures))
    return found


def _kind(settings: dict[str, Any]) -> tuple:
    """What makes a recipe one row of a paper, however much it was shortened."""
    # Only a curve that queries during training can lack the setting.
    streams = bool(settings.get("query_every", True))
    return *(settings[key] for key in IDENTITY), bool(settings.get("contrast.weight")), streams


def _departures(curve: Curve, labels: int, wanted: dict[str, Any]) -> list[str]:
    run = min(curve.runs, key=lambda run: abs(sum(run.manifest.config.budgets) - labels))
    return [shown(k, v) for k, v in settings_of(run.manifest.config).items() if v != wanted.get(k)]
