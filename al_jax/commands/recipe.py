"""The config that a call asks for."""

import logging
from pathlib import Path

from al_jax import config_loader, data, parallel
from al_jax.commands import Call
from al_jax.config import Config, fill, flatten, validate
from al_jax.experiment.manifest import Manifest
from al_jax.experiment.workdir import Workdir
from al_jax.objectives import resolve, unused_settings

log = logging.getLogger(__name__)


def stored_manifest(workdir: Workdir) -> Manifest | None:
    stored = parallel.from_leader(workdir.read_manifest)
    return Manifest.from_json(stored) if stored else None


def requested_config(call: Call, stored: Config | None = None) -> Config:
    """The named or remembered config, then the overrides, then what follows from them."""
    config = stated_config(call, stored)
    if stored:
        # What was derived when the run started stands, even if this release would derive otherwise.
        derived = flatten(resolve(config))
        fill(config, {k: v for k, v in flatten(stored).items() if derived[k] is not None})
    return resolve(config)


def stated_config(call: Call, stored: Config | None) -> Config:
    """As `requested_config`, with the derived settings still open."""
    if stored and call.config is None:
        config = stored
    else:
        default = "digits" if call.data in (None, "digits") else "pretrained"
        config = config_loader.load(default if call.config is None else call.config)
        if stored:
            config.data.source = stored.data.source
    config = config_loader.override(config, call.overrides)
    if call.data is not None:
        config.data.source = call.data
    validate(config)
    _name_unused(call, config)
    config.data.source = data.absolute(config.data.source)
    for section in (config, config.pretrain):
        if section.weights and Path(section.weights).expanduser().exists():
            section.weights = data.absolute(section.weights)
    return config


def typed_settings(call: Call) -> list[str]:
    return [text.removeprefix("--config.").partition("=")[0] for text in call.overrides]


def _name_unused(call: Call, config: Config) -> None:
    typed = typed_settings(call)
    values = {text.removeprefix("--config.") for text in call.overrides}
    for name in dict.fromkeys(typed):
        if sum(value.startswith(f"{name}=") for value in values) > 1:
            log.warning("%s was given more than once. Only the last value is used.", name)
    if unused := [name for name in dict.fromkeys(typed) if name in unused_settings(config)]:
        log.warning("Not used by method=%s: %s.", config.method, ", ".join(unused))
