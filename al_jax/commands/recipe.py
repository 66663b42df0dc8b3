"""The config that a call asks for."""

from pathlib import Path

from al_jax import config_loader, data, parallel
from al_jax.commands import Call
from al_jax.config import Config, validate
from al_jax.errors import UserError
from al_jax.experiment.workdir import Manifest, Workdir
from al_jax.objectives import resolve


def stored_manifest(workdir: Workdir) -> Manifest | None:
    stored = parallel.from_leader(workdir.read_manifest)
    return Manifest.from_json(stored) if stored else None


def requested_config(call: Call, stored: Manifest | None = None) -> Config:
    """The named or remembered config, then the overrides, then what follows from them."""
    if call.config is not None:
        config = config_loader.load(call.config)
        if stored:
            config.data.source = stored.config.data.source
    elif stored:
        config = stored.config
    elif call.data in (None, "digits"):
        config = config_loader.load("digits")
    else:
        raise UserError(
            "Say how to train on this data with --config; small_images suits a CPU. "
            f"The bundled configs are {', '.join(config_loader.bundled())}."
        )
    config = config_loader.override(config, call.overrides)
    if call.data is not None:
        config.data.source = call.data
    validate(config)
    config.data.source = data.absolute(config.data.source)
    for section in (config, config.pretrain):
        if section.weights and Path(section.weights).expanduser().exists():
            section.weights = data.absolute(section.weights)
    return resolve(config)
