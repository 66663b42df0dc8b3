"""The methods that train a classifier, and those that learn embeddings without labels."""

import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple

from al_jax.config import Config
from al_jax.errors import UserError
from al_jax.models.network import Head
from al_jax.objectives.activematch import Warmup, WithSupervisedContrast
from al_jax.objectives.base import Batch, Objective, Outcome, cross_entropy
from al_jax.objectives.byol import BYOL
from al_jax.objectives.fixmatch import FixMatch
from al_jax.objectives.freematch import FreeMatch
from al_jax.objectives.mixmatch import MixMatch
from al_jax.objectives.rotnet import RotNet
from al_jax.objectives.simclr import SimCLR
from al_jax.objectives.supervised import Supervised
from al_jax.parallel import Devices
from al_jax.utils import lookup

__all__ = ["METHODS", "Batch", "Objective", "Outcome", "cross_entropy"]


class Method(NamedTuple):
    objective: type[Objective]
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


def find_method(name: str, table: Mapping[str, Method] = METHODS) -> Method:
    """An entry of the `table`, or a user's subclass of Objective as `module:name`."""
    if ":" not in name:
        return lookup.entry("method", name, table)
    objective = lookup.entry_or_import("method", name, {})
    if not (inspect.isclass(objective) and issubclass(objective, Objective)):
        raise UserError(f"The method {name!r} must be a subclass of al_jax.objectives.Objective.")
    if inspect.isabstract(objective):
        raise UserError(f"The method {name!r} must define loss(forward, batch, state).")
    bundled = [*METHODS.values(), *PRETRAINING_METHODS.values()]
    parents = (each for each in bundled if issubclass(objective, each.objective))
    return Method(objective, next(parents, METHODS["supervised"]).defaults | objective.defaults)


class Phase(NamedTuple):
    first_step: int
    objective: Objective


def phases(config: Config, classes: int, devices: Devices) -> list[Phase]:
    """What a resolved config trains on, in order. The last phase lasts to the end of the run."""
    kind = find_method(config.method, METHODS | PRETRAINING_METHODS).objective
    objective = kind(config, classes, devices, **lookup.options_for(kind, config.options))
    if config.contrast.weight:
        objective = WithSupervisedContrast(objective)
    warmup_steps = (
        int(config.contrast.warmup * config.steps) if config.contrast.warmup_weight else 0
    )
    warmup = [Phase(0, Warmup(config, classes, devices))] if warmup_steps else []
    return [*warmup, Phase(warmup_steps, objective)]


def heads(phases: list[Phase]) -> tuple[Head, ...]:
    return tuple(dict.fromkeys(head for phase in phases for head in phase.objective.heads))
