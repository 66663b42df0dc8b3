"""Weights and plug-in code, known by what they hold and not by what they are called."""

import contextlib

from al_jax.config import Config, flatten
from al_jax.errors import UserError
from al_jax.models import weights
from al_jax.utils import lookup

WEIGHTS = ("weights", "pretrain.weights")
PLUG_INS = ("method", "model", "pretrain.method", "pretrain.model", "initial", "strategy")


def content_names(config: Config) -> dict[str, str]:
    """For each setting that names a file or a user's code, a name that changes with its content."""
    settings, found = flatten(config), {}
    for name in (*WEIGHTS, *PLUG_INS):
        value = settings[name]
        # What cannot be loaded is refused where it is needed, if it is.
        with contextlib.suppress(UserError):
            if value and name in WEIGHTS:
                found[name] = weights.content_name(value)
            elif value and ":" in value:
                found[name] = lookup.content_name(name, value)
    return found
