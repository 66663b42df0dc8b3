"""Turns `--config=NAME[:ARGUMENT]` into a Config."""

import importlib.resources
import inspect
import re
import runpy
from pathlib import Path

from al_jax.config import Config
from al_jax.errors import UserError, unknown


def bundled() -> dict[str, Path]:
    folder = Path(str(importlib.resources.files("al_jax.configs")))
    return {path.stem: path for path in sorted(folder.glob("[!_]*.py"))}


def load(name: str) -> Config:
    """The result of `get_config` in a bundled config or a file."""
    # A path may hold colons of its own, as after a drive letter.
    if file := re.fullmatch(r"(.*?\.py)(?::(.*))?", name):
        location, argument = file.groups("")
    else:
        location, _, argument = name.partition(":")
    if not location.endswith(".py") and location not in bundled():
        raise unknown("config", location, bundled())
    path = Path(location) if location.endswith(".py") else bundled()[location]
    if not path.is_file():
        raise UserError(f"The config file {path} does not exist.")
    try:
        get_config = runpy.run_path(str(path)).get("get_config")
        if get_config is None:
            raise UserError(f"{path} must define get_config().")
        if argument and not inspect.signature(get_config).parameters:
            raise UserError(f"The config {location} takes no argument, but got {argument!r}.")
        config = get_config(argument) if argument else get_config()
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"The config {path} failed: {type(error).__name__}: {error}") from error
    if not isinstance(config, Config):
        raise UserError(f"get_config() in {path} must return an al_jax.config.Config.")
    return config
