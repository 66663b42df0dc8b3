"""Checks `options`, the settings that plug-ins declare for themselves."""

from typing import Any

from al_jax.config import Config, flatten
from al_jax.engine.contents import PLUG_INS
from al_jax.errors import UserError, unknown
from al_jax.selection import Strategy
from al_jax.utils import lookup


def check_options(config: Config) -> None:
    """Refuses an option that no plug-in of the config declares, or of another type than there."""
    if not config.options:
        return
    settings = flatten(config)
    declared: dict[str, Any] = {}
    for name in PLUG_INS:
        if ":" in (settings[name] or ""):
            part = lookup.entry_or_import(name, settings[name], {})
            declared |= lookup.declared_options(part.pick if isinstance(part, Strategy) else part)
    for name, value in config.options.items():
        if not declared:
            raise UserError(f"options.{name} is for a plug-in, and none here declares a setting.")
        if name not in declared:
            raise unknown("option", name, declared)
        if not _fits(value, declared[name]):
            kind = type(declared[name]).__name__
            raise UserError(f"options.{name} takes a value of type {kind}, not {value!r}.")


def _fits(value: Any, default: Any) -> bool:
    is_whole_number_for_float = type(default) is float and type(value) is int
    return default is None or type(value) is type(default) or is_whole_number_for_float
