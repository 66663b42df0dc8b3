"""Semi-supervised active learning for images. docs/python.md describes this interface."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from al_jax.classifier import load
    from al_jax.estimator import GraphClassifier
    from al_jax.experiment.start import run
    from al_jax.project.project import Project
    from al_jax.selection import select

__all__ = ["GraphClassifier", "Project", "load", "run", "select"]
_MODULES = {
    "GraphClassifier": "al_jax.estimator",
    "Project": "al_jax.project.project",
    "load": "al_jax.classifier",
    "run": "al_jax.experiment.start",
    "select": "al_jax.selection",
}


def __getattr__(name: str) -> Any:
    # Importing JAX takes a second, which `al_jax --help` should not pay.
    if name in _MODULES:
        return getattr(importlib.import_module(_MODULES[name]), name)
    raise AttributeError(f"module 'al_jax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
