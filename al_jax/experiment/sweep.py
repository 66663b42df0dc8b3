"""The runs that `--vary` asks for, and the work directory of each."""

import dataclasses
import itertools
import json
import re
from collections.abc import Sequence

from al_jax.config import OPTIONS, Config, flatten
from al_jax.engine.workdir import Workdir, find_workdirs
from al_jax.errors import UserError, unknown
from al_jax.experiment.manifest import Manifest, read_manifest
from al_jax.utils.files import content_key

# Beside the settings, these two flags can vary.
FLAGS = ("config", "data")
LONGEST_FOLDER_NAME = 80


@dataclasses.dataclass(frozen=True)
class Started:
    """A run that a sweep's folder already holds."""

    workdir: Workdir
    manifest: Manifest

    def continues_as(self, config: Config) -> bool:
        is_same_data = self.manifest.config.data.source == config.data.source
        return is_same_data and not self.manifest.settings_that_differ(config)

    def has_finished(self, config: Config) -> bool:
        try:
            rounds = json.loads(self.workdir.results.read_bytes())["rounds"]
        except (OSError, ValueError, KeyError, TypeError):
            return False  # The run will write its results again.
        return isinstance(rounds, list) and len(rounds) == len(config.budgets)


def combinations(varied: Sequence[str]) -> list[dict[str, str]]:
    """A value for each name in the `NAME=A,B` texts, in every way.

    They come a seed at a time, so that a sweep that is stopped early has all its recipes.
    """
    values: dict[str, list[str]] = {}
    for text in varied:
        name, has_values, listed = text.partition("=")
        name = name.strip().removeprefix("config.")
        if not has_values:
            raise UserError(f"Write --vary as NAME=A,B, not as {text!r}.")
        if name not in (known := [*FLAGS, *flatten(Config())]) and not name.startswith(OPTIONS):
            raise unknown("setting", name, known)
        name = "data" if name == "data.source" else name
        values[name] = list(dict.fromkeys([*values.get(name, []), *split_values(listed)]))
    runs = [dict(zip(values, each, strict=True)) for each in itertools.product(*values.values())]
    if "seed" in values:
        runs.sort(key=lambda each: values["seed"].index(each["seed"]))
    return runs


def split_values(text: str) -> list[str]:
    """Splits at commas. Brackets hold together a value that has commas: `(20,20),(40,40)`."""
    value = r"\(([^()]+)\)|\[([^\[\]]+)\]|([^,()\[\]\s][^,]*)"
    if not re.fullmatch(rf"\s*(?:{value})\s*(?:,\s*(?:{value})\s*)*", text):
        raise UserError(f"Cannot read the values {text!r}. Write A,B or (A1,A2),(B1,B2).")
    return ["".join(groups).strip() for groups in re.findall(value, text)]


def folder_name(combination: dict[str, str]) -> str:
    """Such as `strategy=badge/seed=0`, in characters that every file system takes."""
    parts = []
    for name, value in combination.items():
        plain = re.sub(r"[^\w.,+-]", "_", value.replace(":", "-"))[-LONGEST_FOLDER_NAME:]
        # Two values must never share a folder.
        is_changed = plain != value.replace(":", "-") or plain.endswith(".")
        parts.append(
            f"{name}={plain}-{content_key(value)[:6]}" if is_changed else f"{name}={plain}"
        )
    return "/".join(parts)


def started_below(root: Workdir) -> list[Started]:
    """A run is known by its settings, so a sweep may be written another way and still resume."""
    started = []
    for workdir in find_workdirs(root) if root.path.is_dir() else ():
        try:
            manifest = read_manifest(workdir)
        except (UserError, OSError):
            continue  # If a run is to go here, it will fail and say why.
        if manifest:
            started.append(Started(workdir, manifest))
    return started
