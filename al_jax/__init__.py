"""Semi-supervised active learning for images."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from al_jax.classifier import load
    from al_jax.selection import select

__all__ = ["load", "select"]
_HOMES = {"load": "al_jax.classifier", "select": "al_jax.selection"}


def __getattr__(name: str) -> Any:
    # Importing JAX takes a second, which `al_jax --help` should not pay.
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'al_jax' has no attribute {name!r}")
