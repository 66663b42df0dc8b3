"""Reads `--config.a.b=value` arguments."""

import ast
import logging
from collections.abc import Sequence
from typing import Any

from absl import flags
from ml_collections import config_flags

from al_jax.cli import Arguments
from al_jax.config import OPTIONS, Config, flatten
from al_jax.engine.recipe import Request
from al_jax.errors import UserError, unknown

log = logging.getLogger(__name__)
PREFIX = "--config."


def request(arguments: Arguments) -> Request:
    return Request(
        arguments.config, arguments.data, settings(arguments.overrides), arguments.exclude
    )


def settings(overrides: Sequence[str]) -> dict[str, Any]:
    """The value of each, by dotted name. The last of a name wins."""
    values: dict[str, Any] = {}
    for override in overrides:
        name, _, text = override.removeprefix(PREFIX).partition("=")
        value = _option(text) if name.startswith(OPTIONS) else _setting(name, text)
        if values.get(name, value) != value:
            log.warning("%s was given more than once. Only %s is used.", name, text)
        values[name] = value
    return values


def _setting(name: str, text: str) -> Any:
    if name not in (known := flatten(Config())):
        raise unknown("setting", name, known)
    if text == "None":
        return None
    argv, parser = ["al_jax", f"{PREFIX}{name}={text}"], flags.FlagValues()
    config_flags.DEFINE_config_dataclass("config", Config(), flag_values=parser, sys_argv=argv)
    try:
        parser(argv)
    except flags.Error as error:
        raise UserError(f"Cannot read {argv[1]}: {error}") from error
    return flatten(parser.config)[name]


def _option(text: str) -> Any:
    """A Python literal, or else the text itself."""
    try:
        return ast.literal_eval(text.capitalize() if text in ("true", "false") else text)
    except (ValueError, SyntaxError):
        return text
