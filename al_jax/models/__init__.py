"""Backbones: Flax modules that map (images, train) to one feature vector per image."""

import functools
import inspect
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp

from al_jax import parallel
from al_jax.config import Config
from al_jax.errors import UserError
from al_jax.models import pretrained
from al_jax.models.dinov2 import DINOv2
from al_jax.models.layers import BatchNorm
from al_jax.models.network import Head, Network, Variables
from al_jax.models.network_in_network import NetworkInNetwork
from al_jax.models.resnet import ResNet
from al_jax.models.siglip import SigLIP
from al_jax.models.small import SmallNet
from al_jax.models.wide_resnet import WideResNet
from al_jax.utils import lookup

MODELS: dict[str, Callable[..., nn.Module]] = {
    "small": SmallNet,
    "wrn28_2": WideResNet,
    "wrn28_8": functools.partial(WideResNet, width=8),
    "resnet18_small": functools.partial(ResNet, small_images=True),
    "resnet18": ResNet,
    "resnet50": functools.partial(ResNet, depths=(3, 4, 6, 3), bottleneck=True),
    "nin": NetworkInNetwork,
    "dinov2_small": DINOv2,
    "dinov2_base": functools.partial(DINOv2, width=768),
    "siglip2_base": SigLIP,
}


def build_network(config: Config, heads: tuple[Head, ...], devices: parallel.Devices) -> Network:
    backbone, module_class = _backbone(config)
    norm = functools.partial(BatchNorm, config.norm_momentum, devices)
    dtype = parallel.compute_dtype(config.precision)
    declared = inspect.signature(module_class).parameters
    arguments = {
        name: value for name, value in (("norm", norm), ("dtype", dtype)) if name in declared
    }
    if config.model not in MODELS:
        arguments |= lookup.options_for(backbone, config.options)
    mean, std = config.pixel_mean, config.pixel_std
    if config.weights:
        # Pretrained weights fix the scale of their inputs.
        family = pretrained.family_of(module_class)
        mean, std = family.pixel_mean, family.pixel_std
    return Network(functools.partial(backbone, **arguments), heads, norm, mean, std, dtype)


def with_pretrained_backbone(config: Config, variables: Variables) -> Variables:
    """`variables` with the config's `weights` in place of the backbone's."""
    _, module_class = _backbone(config)
    return pretrained.load_backbone(variables, pretrained.family_of(module_class), config.weights)


def check_network(config: Config, network: Network, image_shape: tuple[int, ...]) -> Variables:
    """Refuses a network that cannot take these images or its weights, without computing.

    Returns the shapes of its variables, with any pretrained arrays in their place.
    """
    if {len(config.pixel_mean), len(config.pixel_std)} - {1, 3}:
        raise UserError("pixel_mean and pixel_std take one value or three.")
    try:
        outputs, variables = jax.eval_shape(
            lambda: network.init_with_output(jax.random.key(0), jnp.zeros((2, *image_shape)), False)
        )
    except Exception as error:
        reason = str(error).partition("\n")[0]
        raise UserError(
            f"The model {config.model!r} cannot be called with (images {image_shape}, train): "
            f"{reason}"
        ) from error
    if (shape := outputs["features"].shape)[:-1] != (2,):
        raise UserError(f"The model {config.model!r} must give [batch, features], not {shape}.")
    return with_pretrained_backbone(config, variables) if config.weights else variables


def _backbone(config: Config) -> tuple[Callable[..., nn.Module], type]:
    """What makes the backbone, and its class. The two differ for a `functools.partial`."""
    backbone = lookup.entry_or_import("model", config.model, MODELS)
    module_class = getattr(backbone, "func", backbone)
    if not (inspect.isclass(module_class) and issubclass(module_class, nn.Module)):
        raise UserError(f"The model {config.model!r} must be a flax.linen.Module class.")
    return backbone, module_class
