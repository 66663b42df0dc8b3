"""Sorts runs into curves, and curves into the sets that may be compared."""

import collections
import dataclasses
import functools
import re
from collections.abc import Callable, Hashable, Iterable
from pathlib import PurePath
from typing import Any, TypeVar

from al_jax.config import OPTIONS, Config, flatten
from al_jax.engine.contents import PLUG_INS, WEIGHTS
from al_jax.learners import learner_type, resolve
from al_jax.report.runs import Replicate, Round, Run
from al_jax.utils.files import content_key

T = TypeVar("T")
IDENTITY = ("method", "initial", "strategy")
# ActiveMatch's tables have a run for each label count, and these settings follow from the count.
SCHEDULE = ("budgets", "steps", "finetune_steps", "query_every", "contrast.warmup")
FROM_SCHEDULE = ("ema_decay", "norm_momentum", "mixmatch.ramp_steps")
# These only choose images, and so mean nothing to random picks.
PICKING = ("initial", "strategy", "temperature", "augmentations")


@dataclasses.dataclass(eq=False)
class Curve:
    """A line in the figures and a row in the tables: a recipe, or one for each label count."""

    runs: list[Run]  # By seed.
    settings: dict[str, Any]
    name: str = ""

    @functools.cached_property
    def rounds(self) -> dict[int, dict[Replicate, Round]]:
        """By label count, in order, and then by seed."""
        found: dict[int, dict[Replicate, Round]] = collections.defaultdict(dict)
        for run in self.runs:
            # A run that stands for one label count has nothing to say before its last round.
            first = 0 if "budgets" in self.settings else len(run.budgets) - 1
            for each in run.rounds[first:]:
                found[each["labels"]][run.seed] = each
        return dict(sorted(found.items()))

    def scores(self, labels: int, field: str = "accuracy") -> dict[Replicate, float]:
        return {seed: each[field] for seed, each in self.rounds.get(labels, {}).items()}

    @property
    def seeds(self) -> list[Replicate]:
        return sorted({run.seed for run in self.runs})

    @property
    def unfinished(self) -> int:
        return sum(not run.is_finished for run in self.runs)

    @property
    def caption(self) -> str:
        """The name as tables and figures show it."""
        return f"{self.name} ({self.unfinished} unfinished)" if self.unfinished else self.name

    @property
    def is_nearly_deterministic(self) -> bool:
        """Over frozen embeddings and on one split, a seed may change nothing at all."""
        splits = {run.manifest.data_fingerprint for run in self.runs}
        return learner_type(self.runs[0].manifest.config).is_deterministic and len(splits) == 1

    @property
    def test_images(self) -> int | None:
        """None if the runs are from before this was recorded."""
        return min(filter(None, (run.manifest.test_images for run in self.runs)), default=None)

    @property
    def longest_recipe(self) -> list[Run]:
        """The runs that have got somewhere. Of a run for each label count, those with most."""
        started = [run for run in self.runs if run.rounds]
        last = max(started, key=lambda run: run.rounds[-1]["labels"])
        return [run for run in started if "budgets" in self.settings or run.budgets == last.budgets]

    @property
    def example(self) -> Run:
        """The run to picture: the lowest seed of those that have got furthest."""
        return max(self.longest_recipe, key=lambda run: len(run.rounds))


@dataclasses.dataclass
class Comparison:
    """Curves on the same data, whose networks have seen the same outside data."""

    curves: list[Curve]
    title: str = ""
    apart_because: str = ""

    @property
    def first_run(self) -> Run:
        return self.curves[0].runs[0]

    @property
    def drawn(self) -> list[Curve]:
        return [curve for curve in self.curves if curve.rounds]

    @property
    def label_counts(self) -> list[int]:
        return sorted({labels for curve in self.curves for labels in curve.rounds})

    def baseline(self, curve: Curve) -> Curve | None:
        """The same recipe with random queries, or failing that with a random start as well."""
        for initial in (curve.settings["initial"], "random"):
            for other in self.drawn:
                picks = other.settings["initial"], other.settings["strategy"]
                if other is not curve and picks == (initial, "random") and _alike(curve, other):
                    return other
        return None


def comparisons(runs: list[Run]) -> list[Comparison]:
    data = _same_data(runs)
    groups = grouped(runs, lambda run: (_outside_data(run), data[run.manifest.data_fingerprint]))
    found = [Comparison(_curves(group)) for group in groups]
    found.sort(key=lambda each: (_title(each.first_run), each.first_run.manifest.data_fingerprint))
    for number, each in enumerate(found):
        title = _title(each.first_run)
        each.title = f"{number + 1}. {title}" if len(found) > 1 else title
        each.apart_because = " ".join(
            f"Kept apart from section {place}: {_reason(each.first_run, other.first_run)}."
            for place, other in enumerate(found[:number], 1)
        )
    return found


def by_recipe(runs: list[Run], name: str = "") -> list[Curve]:
    """A run with appended budgets shares its first rounds with the other seeds, and their curve."""

    def all_but_budgets(run: Run) -> tuple:
        return tuple((_settings_of_run(run) | {"budgets": None}).items())

    def leads_to(budgets: tuple[int, ...], longer: tuple[int, ...]) -> bool:
        return longer[: len(budgets)] == budgets

    curves = []
    for group in grouped(runs, all_but_budgets):
        plans = list(dict.fromkeys(run.budgets for run in group))
        for longest in (p for p in plans if sum(leads_to(p, other) for other in plans) == 1):
            on_the_way = [run for run in group if leads_to(run.budgets, longest)]
            furthest = {r.seed: r for r in sorted(on_the_way, key=lambda run: len(run.rounds))}
            settings = _settings_of_run(group[0]) | {"budgets": longest}
            curves.append(Curve([furthest[seed] for seed in sorted(furthest)], settings, name))
    return curves


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = collections.defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def settings_of(config: Config) -> dict[str, Any]:
    """What tells recipes on the same data apart."""
    ignored = {"seed", "data.split_seed", "data.source"}
    ignored.update(learner_type(config).unused_settings(config))
    return {
        name: _short(value) if name in WEIGHTS else value
        for name, value in flatten(config).items()
        if name not in ignored
    }


def majority(curves: list[Curve]) -> dict[str, Any]:
    """The value of each setting on which more than half of the curves that have it agree."""
    votes = collections.Counter(pair for curve in curves for pair in curve.settings.items())
    voters = collections.Counter(name for curve in curves for name in curve.settings)
    agreed = {name: value for (name, value), count in votes.items() if 2 * count > voters[name]}
    # A recipe without an option has the plug-in's default, which differs from any that is given.
    return {name: value for name, value in agreed.items() if not name.startswith(OPTIONS)}


def shown(name: str, value: Any) -> str:
    """A setting as it is typed after `--config.`."""
    values = value if isinstance(value, tuple) else (value,)
    return f"{name}=" + ",".join(f"{v:g}" if isinstance(v, float) else str(v) for v in values)


def _settings_of_run(run: Run) -> dict[str, Any]:
    """With weights and plug-ins named by their content."""
    manifest, paths = run.manifest, flatten(run.manifest.config)
    # Where a run did not record that, only the whole path says that two are the same.
    by_path = {name: _by_path(paths[name]) for name in WEIGHTS}
    names = by_path | manifest.contents
    settings = {
        name: names.get(name, value) for name, value in settings_of(manifest.config).items()
    }
    return settings | {"planned_steps": manifest.planned_steps} if run.takes_steps else settings


def _by_path(weights: str) -> str:
    return content_key(weights) if PurePath(weights).is_absolute() else weights


def _same_data(runs: list[Run]) -> dict[str, str]:
    """Gives the fingerprints of all the splits of one source the first of them."""
    first: dict[tuple, str] = {}
    found = {run.manifest.data_fingerprint: run.manifest.data_fingerprint for run in runs}
    for run in runs:
        if source := run.manifest.source_fingerprint:
            settings = settings_of(run.manifest.config)
            key = source, *(value for name, value in settings.items() if name.startswith("data."))
            own = run.manifest.data_fingerprint
            found[own] = first.setdefault(key, found[own])
    return found


def _drop_needless_hashes(curves: list[Curve]) -> None:
    """A plug-in goes by its plain name, unless there are several versions of it."""
    for name in PLUG_INS:
        plugged = [curve for curve in curves if "@" in (curve.settings.get(name) or "")]
        values = {curve.settings.get(name) or "" for curve in curves}
        versions = collections.Counter(value.partition("@")[0] for value in values)
        for curve in plugged:
            if versions[plain := curve.settings[name].partition("@")[0]] == 1:
                curve.settings[name] = plain


def _curves(runs: list[Run]) -> list[Curve]:
    curves = _joined_by_label_count(by_recipe(runs))
    _drop_needless_hashes(curves)
    for alike in grouped(curves, lambda curve: tuple(curve.settings[key] for key in IDENTITY)):
        _name(alike, curves)
    return sorted(curves, key=lambda curve: curve.name)


def _joined_by_label_count(recipes: list[Curve]) -> list[Curve]:
    """Recipes that query during training, and differ only in how many labels, become one curve."""

    def total(recipe: Curve) -> int:
        return sum(recipe.settings["budgets"])

    def rest(recipe: Curve) -> dict[str, Any]:
        return {k: v for k, v in recipe.settings.items() if k not in SCHEDULE + FROM_SCHEDULE}

    streams = [
        r for r in recipes if r.settings.get("query_every") and len(r.settings["budgets"]) == 2
    ]
    if len({total(recipe) for recipe in streams}) < 2:
        return recipes
    curves = [recipe for recipe in recipes if recipe not in streams]
    for group in grouped(streams, lambda recipe: tuple(rest(recipe).items())):
        if len({total(recipe) for recipe in group}) < len(group):
            curves += group
        else:
            runs = sorted((run for each in group for run in each.runs), key=lambda run: run.seed)
            curves.append(Curve(runs, rest(group[0])))
    return curves


def _name(curves: list[Curve], everyone: list[Curve]) -> None:
    """Names curves of one method and strategy by the fewest further settings that they need."""
    method, initial, strategy = (curves[0].settings[key] for key in IDENTITY)
    peers = [curve for curve in everyone if curve.settings["method"] == method]
    # A plug-in's own defaults are unknown here, since a report must not need its code.
    defaults = Config(method=method) if ":" in method else resolve(Config(method=method))
    unsaid = settings_of(defaults) | majority(peers)
    telling = []
    if len({curve.settings["model"] for curve in everyone}) > 1:
        telling, unsaid["model"] = ["model"], None

    def kinds(names: list[str]) -> int:
        return len({tuple(curve.settings.get(name) for name in names) for curve in curves})

    for name in dict.fromkeys(name for curve in curves for name in curve.settings):
        if kinds([*telling, name]) > kinds(telling):
            telling.append(name)
    for curve in curves:
        extras = [
            shown(name, curve.settings[name])
            for name in telling
            if name in curve.settings and curve.settings[name] != unsaid.get(name)
        ]
        curve.name = ", ".join([method, f"{initial} → {strategy}", *extras])


def _alike(curve: Curve, other: Curve) -> bool:
    """Whether they differ only in how they pick, and in budgets appended to one of them."""
    ours, theirs = curve.settings, other.settings
    free: tuple[str, ...] = (*PICKING, "budgets")
    if not (ours.get("pretrain.warm_start") or theirs.get("pretrain.warm_start")):
        free += ("pretrain.",)
    budgets = zip(ours.get("budgets", ()), theirs.get("budgets", ()), strict=False)
    return all(a == b for a, b in budgets) and all(
        ours.get(name) == theirs.get(name) for name in ours | theirs if not name.startswith(free)
    )


def _outside_data(run: Run) -> str:
    return _settings_of_run(run)["weights"] if run.manifest.takes_images else "given embeddings"


def _start(run: Run) -> str:
    """`_outside_data` for a reader."""
    weights, identity = run.manifest.config.weights, _outside_data(run)
    if weights and identity != weights and re.fullmatch("[0-9a-f]+", identity):
        return f"{_short(weights)} ({identity[:8]})"
    return identity or "scratch"


def _title(run: Run) -> str:
    return f"{_data(run)}, from {_start(run)}"


def _data(run: Run) -> str:
    return PurePath(run.manifest.config.data.source).name


def _reason(run: Run, other: Run) -> str:
    if _outside_data(run) != _outside_data(other):
        return f"these runs start from {_start(run)}, and those from {_start(other)}"
    if _data(run) != _data(other):
        return f"the data is different ({_data(run)}, not {_data(other)})"
    settings, others = (settings_of(each.manifest.config) for each in (run, other))
    causes = [shown(k, v) for k, v in settings.items() if k.startswith("data.") and v != others[k]]
    return (
        f"the data is different (here {', '.join(causes)})" if causes else "the data is different"
    )


def _short(weights: str) -> str:
    """A hub name as it is, and a path without the user's folders."""
    return "/".join(PurePath(weights).parts[-2:]).lstrip("/")
