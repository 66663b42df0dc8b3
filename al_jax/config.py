"""Every setting of a recipe. docs/settings.md explains each one.

A setting left at None is derived after the overrides, from the method or the length of training.
Its annotation is the type that it has then.
"""

import copy
import dataclasses
import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from al_jax.errors import UserError, unknown

# What the names of plug-ins' own settings start with.
OPTIONS = "options."


def number(default: Any, low: float, high: float = math.inf, *, inclusive: bool = True) -> Any:
    """A setting whose value, or each of whose values, lies between `low` and `high`."""
    return field(default=default, metadata={"range": (low, high, inclusive)})


def positive(default: Any, below: float = math.inf) -> Any:
    return number(default, 0, below, inclusive=False)


def derived() -> Any:
    return field(default=None)


def choice(default: str | None, *choices: str) -> Any:
    return field(default=default, metadata={"choices": choices})


@dataclass(slots=True)
class Data:
    source: str = "digits"
    image_size: int | None = number(None, 4, 1024)
    pool_size: int | None = number(None, 1)
    test_size: int | None = number(None, 1)
    test_fraction: float = positive(0.2, below=1)
    split_seed: int = number(0, 0, 2**31 - 1)
    resplit: bool = False
    exclude_classes: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    channels: tuple[int, ...] = number((), 1)


@dataclass(slots=True)
class Optimizer:
    name: str = choice(None, "adam", "sgd")
    learning_rate: float = positive(None)
    weight_decay: float = number(None, 0, 1)
    schedule: str = choice(None, "constant", "cosine", "partial_cosine", "stairs")
    backbone_rate: float = number(1.0, 0, 1)


@dataclass(slots=True)
class Augment:
    flip: bool = True
    shift: float = number(0.125, 0, 0.5)
    rotate: float = number(0.0, 0, 180)
    zoom: float = number(0.0, 0, 0.5)
    operations: int = number(2, 0, 8)
    cutout: float = number(0.5, 0, 1)


@dataclass(slots=True)
class Views:
    """The augmentation that makes contrastive pairs."""

    min_area: float = number(0.08, 0.01, 1)
    jitter: float = number(1.0, 0, 1.25)
    blur: float = number(1.0, 0, 1)


@dataclass(slots=True)
class MixMatch:
    unlabelled_weight: float = number(75.0, 0)
    ramp_steps: int = number(None, 1)
    views: int = number(2, 1)
    temperature: float = positive(0.5)
    alpha: float = positive(0.75)


@dataclass(slots=True)
class FixMatch:
    unlabelled_weight: float = number(1.0, 0)
    threshold: float = number(0.95, 0, 1)
    fairness_weight: float = number(0.001, 0)
    joint_batch: bool = True


@dataclass(slots=True)
class Balance:
    """For labels that are few and uneven. A project turns both on, and an experiment neither."""

    batches: bool = derived()
    alignment: float = number(None, 0, 1)


@dataclass(slots=True)
class Contrast:
    warmup: float = number(0.75, 0, 0.99)
    warmup_weight: float = number(None, 0)
    weight: float = number(None, 0)
    loss: str = choice("activematch", "activematch", "supcon")
    temperature: float = positive(0.07)
    views: Views = field(default_factory=Views)


@dataclass(slots=True)
class Pretrain:
    """Where the cold start's embeddings come from."""

    method: str = "rotnet"
    model: str | None = None
    weights: str = ""
    steps: int = number(1000, 0)
    batch_size: int = number(128, 2)
    seed: int | None = number(None, 0, 2**31 - 1)
    normalise: bool = False
    warm_start: bool = False
    temperature: float = positive(0.1)
    optimizer: Optimizer = field(default_factory=Optimizer)
    views: Views = field(default_factory=lambda: Views(min_area=0.2, jitter=0.5, blur=0.0))


@dataclass(slots=True)
class Graph:
    """The learner over frozen embeddings."""

    neighbours: int = number(10, 1, 100)
    size: int = number(20_000, 100)
    views: bool = False


@dataclass(slots=True)
class Text:
    """The network that relates images to words, for a project's class names and searches."""

    model: str = "siglip2_base"
    weights: str = ""


@dataclass(slots=True)
class Config:
    """A recipe. Change its fields directly, or by dotted name with `update`."""

    seed: int = number(0, 0, 2**31 - 1)
    method: str = "mixmatch"
    initial: str = "kmeans++"
    strategy: str = "consistency_embedding"
    budgets: tuple[int, ...] = number((20, 20, 20), 1)
    steps: int = number(2000, 1)
    finetune_steps: int = number(1000, 1)
    query_every: int = number(None, 0)
    temperature: float = number(0.5, 0)
    augmentations: int = number(10, 1)

    model: str = "small"
    weights: str = ""
    pixel_mean: tuple[float, ...] = number((0.5,), 0, 1)
    pixel_std: tuple[float, ...] = positive((0.5,))
    precision: str = choice("auto", "auto", "float32", "bfloat16")
    batch_size: int = number(64, 1)
    unlabelled_ratio: int = number(None, 1)
    ema_decay: float = number(None, 0, 0.99999)
    norm_momentum: float = number(None, 0, 0.99999)
    eval_every: int = number(1024, 1)
    eval_window: int = number(20, 1)

    data: Data = field(default_factory=Data)
    optimizer: Optimizer = field(default_factory=Optimizer)
    augment: Augment = field(default_factory=Augment)
    mixmatch: MixMatch = field(default_factory=MixMatch)
    fixmatch: FixMatch = field(default_factory=FixMatch)
    balance: Balance = field(default_factory=Balance)
    contrast: Contrast = field(default_factory=Contrast)
    pretrain: Pretrain = field(default_factory=Pretrain)
    graph: Graph = field(default_factory=Graph)
    text: Text = field(default_factory=Text)
    options: dict[str, Any] = field(default_factory=dict)  # For plug-ins, which declare them.


def settings(section: Any, prefix: str = "") -> Iterator[tuple[str, Any, dataclasses.Field]]:
    """The dotted name, value and declaration of every setting in `section`, but the options."""
    for declared in dataclasses.fields(section):
        value = getattr(section, declared.name)
        if dataclasses.is_dataclass(value):
            yield from settings(value, f"{prefix}{declared.name}.")
        elif declared.name != "options":
            yield prefix + declared.name, value, declared


def flatten(config: Config) -> dict[str, Any]:
    """The value of every setting and option, by its dotted name."""
    options = {OPTIONS + name: value for name, value in sorted(config.options.items())}
    return {name: value for name, value, _ in settings(config)} | options


def update(config: Config, values: Mapping[str, Any]) -> Config:
    """Sets `values` by their dotted names, in place."""
    known = flatten(config)
    for name, value in values.items():
        if isinstance(value, list):
            value = tuple(value)
        elif isinstance(value, os.PathLike):
            value = os.fspath(value)
        if name.startswith(OPTIONS):
            config.options[name.removeprefix(OPTIONS)] = value
            continue
        if name not in known:
            raise unknown("setting", name, known)
        *path, last = name.split(".")
        section: Any = config
        for part in path:
            section = getattr(section, part)
        setattr(section, last, value)
    return config


def fill(config: Config, defaults: Mapping[str, Any]) -> None:
    """Sets those of `defaults` that the config leaves at None."""
    current = flatten(config)
    update(config, {name: value for name, value in defaults.items() if current.get(name) is None})


def with_derived_settings(config: Config, method_defaults: Mapping[str, Any]) -> Config:
    """A copy whose open settings come from the method, or else from the length of training."""
    config = copy.deepcopy(config)
    fill(config, method_defaults)
    # The published 0.999 would leave a short round averaging over weights from before it began.
    window = min(1000, max(1, min(config.steps, config.finetune_steps) // 6))
    general_defaults = {
        "ema_decay": 1 - 1 / window,
        "norm_momentum": 1 - 1 / window,
        # The ramp does not shrink with the run: at full weight, a network that has learnt little
        # collapses onto one class.
        "mixmatch.ramp_steps": 16384,
        "unlabelled_ratio": 1,
        "contrast.warmup_weight": 0.0,
        "contrast.weight": 0.0,
        "query_every": 0,
        "balance.batches": False,
        "balance.alignment": 0.0,
    }
    fill(config, general_defaults)
    return config


def validate(config: Config) -> None:
    for name, value, declared in settings(config):
        if value is None and declared.default is None:
            continue
        if isinstance(declared.default, tuple):
            if not isinstance(value, tuple | list) or (declared.default and not value):
                raise UserError(f"{name} must be a list of one or more values, not {value!r}.")
            for item in value:
                _check(name, item, declared)
        else:
            _check(name, value, declared)


def _check(name: str, value: Any, declared: dataclasses.Field) -> None:
    for kind in (str, bool):
        if declared.type in (kind, kind | None) and not isinstance(value, kind):
            raise UserError(f"{name} takes a {kind.__name__}, not {value!r}.")
    if "choices" in declared.metadata and value not in declared.metadata["choices"]:
        raise unknown(name, str(value), declared.metadata["choices"])
    if "range" not in declared.metadata:
        return
    low, high, inclusive = declared.metadata["range"]
    whole = declared.type in (int, int | None, tuple[int, ...])
    if isinstance(value, bool) or not isinstance(value, int if whole else int | float):
        raise UserError(f"{name} takes {'whole numbers' if whole else 'numbers'}, not {value!r}.")
    if not (math.isfinite(value) and (low <= value <= high if inclusive else low < value < high)):
        above, below = ("at least", "at most") if inclusive else ("above", "below")
        upper = f" and {below} {high}" if high < math.inf else ""
        raise UserError(f"{name} must be {above} {low}{upper}, not {value}.")
