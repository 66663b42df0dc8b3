"""Finds a part by its name in a table, or a user's own by `module:name`."""

import importlib
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from al_jax.errors import UserError, unknown

T = TypeVar("T")


def entry(kind: str, name: str, table: Mapping[str, T]) -> T:
    if name not in table:
        raise unknown(kind, name, table)
    return table[name]


def entry_or_import(kind: str, name: str, table: Mapping[str, Any]) -> Any:
    if ":" not in name:
        return entry(kind, name, table)
    module, _, attribute = name.partition(":")
    # Unlike `python -m`, a console script does not search the current folder.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError, SyntaxError, ValueError) as error:
        raise UserError(f"Cannot load the {kind} {name!r}: {error}.") from error
