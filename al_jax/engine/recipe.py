"""From a config's name, a data source and some settings to the recipe that they ask for."""

import copy
import dataclasses
import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from al_jax import data
from al_jax.config import Config, fill, flatten, update, validate
from al_jax.engine import config_loader
from al_jax.engine.options import check_options
from al_jax.learners import learner_type, resolve

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Request:
    """What a caller has said. Whatever is left out comes from the work directory, or a default."""

    config: str | os.PathLike | Config | None = None  # A Config, a bundled one's name or a file.
    data: str | os.PathLike | None = None
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # By dotted name.
    exclude: Sequence[str] = ()  # Globs to add to `data.exclude`.


def globs(exclude: str | Sequence[str]) -> Sequence[str]:
    """One glob by itself is not a sequence of its letters."""
    return [exclude] if isinstance(exclude, str) else exclude


def resolved_config(request: Request, stored: Config | None = None) -> Config:
    """The named or `stored` config, then the settings, and then all that follows from them."""
    config = stated_config(request, stored)
    if stored:
        # What was derived when the run started stands, even if this release would derive otherwise.
        derived = flatten(resolve(config))
        fill(config, {k: v for k, v in flatten(stored).items() if derived.get(k) is not None})
    return resolve(config)


def stated_config(request: Request, stored: Config | None) -> Config:
    """As `resolved_config`, with the derived settings still at None."""
    source = None if request.data is None else os.fspath(request.data)
    if isinstance(request.config, Config):
        config = copy.deepcopy(request.config)
    elif request.config is not None:
        config = config_loader.load(os.fspath(request.config))
        if stored and stored.method == config.method and not stored.graph.views:
            # Naming the config again does not bring the views that it has gained since.
            config.graph.views, config.text = False, copy.deepcopy(stored.text)
    elif stored:
        config = copy.deepcopy(stored)
    else:
        config = config_loader.load("digits" if source in (None, "digits") else "pretrained")
    if stored:
        config.data.source = stored.data.source
        config.data.exclude = config.data.exclude or stored.data.exclude
        config.data.channels = config.data.channels or stored.data.channels
    update(config, request.settings)
    # A blank glob forgets those before it.
    for glob in request.exclude:
        config.data.exclude = tuple(dict.fromkeys([*config.data.exclude, glob])) if glob else ()
    if source is not None:
        config.data.source = source
    validate(config)
    check_options(config)
    unused = learner_type(config).unused_settings(config)
    if named := [name for name in request.settings if name in unused]:
        log.warning("Not used by method=%s: %s.", config.method, ", ".join(named))

    config.data.source = data.absolute(config.data.source)
    data.check_exclusions(config.data.source, [glob for glob in request.exclude if glob])
    for section in (config, config.pretrain, config.text):
        if section.weights and Path(section.weights).expanduser().exists():
            section.weights = data.absolute(section.weights)
    return config
