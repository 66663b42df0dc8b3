"""The methods that train a classifier, and those that learn embeddings without labels."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

from al_jax import lookup
from al_jax.config import Config, fill, flatten
from al_jax.models.network import Head
from al_jax.objectives.activematch import Warmup, WithSupervisedContrast
from al_jax.objectives.base import Objective
from al_jax.objectives.byol import BYOL
from al_jax.objectives.fixmatch import FixMatch
from al_jax.objectives.freematch import FreeMatch
from al_jax.objectives.mixmatch import MixMatch
from al_jax.objectives.rotnet import RotNet
from al_jax.objectives.simclr import SimCLR
from al_jax.objectives.supervised import Supervised
from al_jax.parallel import Devices


class Method(NamedTuple):
    objective: Callable[[Config, int, Devices], Objective]
    defaults: dict[str, Any]  # For the settings that a config leaves open.


def _optimizer(name: str, rate: float, decay: float, schedule: str) -> dict[str, Any]:
    values = {"name": name, "learning_rate": rate, "weight_decay": decay, "schedule": schedule}
    return {f"optimizer.{key}": value for key, value in values.items()}


_MIXMATCH = _optimizer("adam", 0.002, 4e-5, "constant")
_FIXMATCH = _optimizer("sgd", 0.03, 5e-4, "partial_cosine") | {"unlabelled_ratio": 7}

METHODS = {
    "supervised": Method(Supervised, _MIXMATCH),
    "mixmatch": Method(MixMatch, _MIXMATCH),
    "fixmatch": Method(FixMatch, _FIXMATCH),
    "freematch": Method(FreeMatch, _FIXMATCH),
    "activematch": Method(
        FixMatch,
        _FIXMATCH | {"contrast.warmup_weight": 0.1, "contrast.weight": 1.0, "query_every": 32},
    ),
}

PRETRAINING_METHODS = {
    "rotnet": Method(RotNet, _optimizer("sgd", 0.1, 5e-4, "stairs")),
    "simclr": Method(SimCLR, _optimizer("sgd", 0.4, 1e-4, "cosine")),
    "byol": Method(BYOL, _optimizer("adam", 0.002, 1e-6, "cosine")),
}
# By the start of their names, the settings that only matter to a network in training.
NETWORK_SETTINGS = (
    *("steps", "finetune_steps", "query_every", "augmentations", "batch_size", "unlabelled_ratio"),
    *("ema_decay", "norm_momentum", "eval_", "pixel_", "optimizer.", "augment.", "pretrain."),
    *("mixmatch.", "fixmatch.", "balance.", "contrast."),
)


def resolve(config: Config, methods: dict[str, Method] = METHODS) -> Config:
    """A copy with every open training setting derived from the method and the run's length."""
    config = copy.deepcopy(config)
    defaults = {name: method.defaults for name, method in methods.items()}
    if methods is METHODS:
        defaults["graph"] = {}
    fill(config, lookup.entry("method", config.method, defaults))
    if config.is_frozen:
        # One fit is one step.
        config.steps, config.finetune_steps, config.query_every = 1, 1, 0
    # The published 0.999 would leave a short round averaging over weights from before it began.
    window = min(1000, max(1, min(config.steps, config.finetune_steps) // 6))
    general = {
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
    fill(config, general)
    return config


def unused_settings(config: Config) -> list[str]:
    """The settings that belong to other methods than the config's."""
    if config.is_frozen:
        return [name for name in flatten(config) if name.startswith(NETWORK_SETTINGS)]
    objective = METHODS[config.method].objective if config.method in METHODS else None
    sections = ["graph."]
    if objective is not MixMatch:
        sections.append("mixmatch.")
    if objective not in (FixMatch, FreeMatch):
        sections.append("fixmatch.")
    return [name for name in flatten(config) if name.startswith(tuple(sections))]


class Phase(NamedTuple):
    first_step: int
    objective: Objective


def phases(config: Config, classes: int, devices: Devices) -> list[Phase]:
    """What a resolved config trains on, in order. The last phase lasts to the end of the run."""
    objective = (METHODS | PRETRAINING_METHODS)[config.method].objective(config, classes, devices)
    if config.contrast.weight:
        objective = WithSupervisedContrast(objective)
    warmup_steps = (
        int(config.contrast.warmup * config.steps) if config.contrast.warmup_weight else 0
    )
    warmup = [Phase(0, Warmup(config, classes, devices))] if warmup_steps else []
    return [*warmup, Phase(warmup_steps, objective)]


def heads(phases: list[Phase]) -> tuple[Head, ...]:
    return tuple(dict.fromkeys(head for phase in phases for head in phase.objective.heads))
