"""Finds a part by its name in a table, or a user's own by `module:name`."""

import ast
import hashlib
import importlib.util
import inspect
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from al_jax.errors import UserError, unknown

T = TypeVar("T")
# Arguments that al_jax or Flax supplies, which are therefore no options.
SUPPLIED = ("norm", "dtype", "parent", "name")


def entry(kind: str, name: str, table: Mapping[str, T]) -> T:
    if name not in table:
        raise unknown(kind, name, table)
    return table[name]


def entry_or_import(kind: str, name: str, table: Mapping[str, Any]) -> Any:
    if ":" not in name:
        return entry(kind, name, table)
    module, _, attribute = name.partition(":")
    sys.path.append(current_folder := str(Path.cwd()))
    try:
        return getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError, SyntaxError, ValueError) as error:
        raise UserError(f"Cannot load the {kind} {name!r}: {error}.") from error
    finally:
        del sys.path[len(sys.path) - 1 - sys.path[::-1].index(current_folder)]


def declared_options(part: Callable) -> dict[str, Any]:
    """A plug-in's settings are its arguments that have a default."""
    return {
        name: argument.default
        for name, argument in inspect.signature(part).parameters.items()
        if argument.default is not argument.empty and name not in SUPPLIED
    }


def options_for(part: Callable, options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the `options` that `part` declares."""
    return {name: options[name] for name in declared_options(part) if name in options}


def content_name(kind: str, name: str) -> str:
    """A bundled part's name, or a user's `module:name` with a hash of its code.

    The code is that of the module and of the user's other modules that it imports.
    """
    if ":" not in name:
        return name
    entry_or_import(kind, name, {})
    module = sys.modules[name.partition(":")[0]]
    digest = hashlib.sha256()
    for _, file in sorted(_source_files(module, module.__name__.partition(".")[0], {}).items()):
        digest.update(file.read_bytes().replace(b"\r\n", b"\n"))
    return f"{name}@{digest.hexdigest()[:12]}"


def _source_files(module: ModuleType, package: str, found: dict[str, Path]) -> dict[str, Path]:
    """Adds the file of `module` and those that it imports, by name, unless it is a library."""
    file = Path(getattr(module, "__file__", None) or "")
    top = module.__name__.partition(".")[0]
    is_installed = bool({"site-packages", "dist-packages"} & set(file.parts))
    is_library = is_installed or top == "al_jax" or top in sys.stdlib_module_names
    if module.__name__ in found or file.suffix != ".py" or (is_library and top != package):
        return found
    found[module.__name__] = file
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name(
                "." * node.level + (node.module or ""), module.__package__
            )
            names = [base, *(f"{base}.{alias.name}" for alias in node.names)]
        else:
            continue
        for imported in filter(None, map(sys.modules.get, names)):
            _source_files(imported, package, found)
    return found
