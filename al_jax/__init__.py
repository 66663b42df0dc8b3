"""Semi-supervised active learning for images."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from al_jax.selection import select

__all__ = ["select"]


def __getattr__(name: str) -> Any:
    # Importing JAX takes a second, which `al_jax --help` should not pay.
    if name == "select":
        from al_jax.selection import select

        return select
    raise AttributeError(f"module 'al_jax' has no attribute {name!r}")
