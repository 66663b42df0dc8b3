"""Backbones: Flax modules that map (images, train) to one feature vector per image."""

import functools
import inspect
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp

from al_jax import lookup, parallel
from al_jax.config import Config
from al_jax.errors import UserError
from al_jax.models.dinov2 import DINOv2
from al_jax.models.layers import BatchNorm
from al_jax.models.network import Head, Network, Variables
from al_jax.models.network_in_network import NetworkInNetwork
from al_jax.models.resnet import ResNet
from al_jax.models.small import SmallNet
from al_jax.models.weights import IMAGENET_MEAN, IMAGENET_STD, load_backbone
from al_jax.models.wide_resnet import WideResNet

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
}


def build_network(config: Config, heads: tuple[Head, ...], devices: parallel.Devices) -> Network:
    backbone = lookup.entry_or_import("model", config.model, MODELS)
    module_class = getattr(backbone, "func", backbone)
    if not (inspect.isclass(module_class) and issubclass(module_class, nn.Module)):
        raise UserError(f"The model {config.model!r} must be a flax.linen.Module class.")
    assert config.norm_momentum is not None
    norm = functools.partial(BatchNorm, config.norm_momentum, devices)
    dtype = parallel.compute_dtype(config.precision)
    declared = inspect.signature(module_class).parameters
    offered = {
        name: value for name, value in (("norm", norm), ("dtype", dtype)) if name in declared
    }
    # Pretrained weights fix the scale of their inputs.
    mean, std = (
        (IMAGENET_MEAN, IMAGENET_STD) if config.weights else (config.pixel_mean, config.pixel_std)
    )
    return Network(functools.partial(backbone, **offered), heads, norm, mean, std, dtype)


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
    return load_backbone(variables, config.weights) if config.weights else variables
