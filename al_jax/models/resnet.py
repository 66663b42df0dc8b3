"""ResNet-18 and -50 (He et al., 2016). Layers carry torchvision's names, so its weights load."""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from al_jax.models.layers import Conv, Norm, global_pool, max_pool

TORCH_NAMES = {"weight": "scale", "bias": "bias", "running_mean": "mean", "running_var": "var"}


class Block(nn.Module):
    norm: Norm
    layers: tuple[tuple[int, int, int], ...]  # Features, kernel size and stride of each.

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        y = x
        for number, layer in enumerate(self.layers, start=1):
            y = Conv(*layer, name=f"conv{number}")(y if number == 1 else nn.relu(y))
            y = self.norm(name=f"bn{number}")(y, train)
        stride = max(layer[2] for layer in self.layers)
        if stride > 1 or x.shape != y.shape:
            x = Conv(y.shape[-1], 1, stride, name="downsample.0")(x)
            x = self.norm(name="downsample.1")(x, train)
        return nn.relu(x + y)


class ResNet(nn.Module):
    norm: Norm
    depths: tuple[int, ...] = (2, 2, 2, 2)
    bottleneck: bool = False
    small_images: bool = False  # A 3×3 stem that keeps the resolution.

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        stem = (3, 1) if self.small_images else (7, 2)
        x = nn.relu(self.norm(name="bn1")(Conv(64, *stem, name="conv1")(x), train))
        if not self.small_images:
            x = max_pool(x)
        for stage, depth in enumerate(self.depths):
            width = 64 * 2**stage
            for block in range(depth):
                stride = 2 if stage and not block else 1
                layers = (
                    ((width, 1, 1), (width, 3, stride), (4 * width, 1, 1))
                    if self.bottleneck
                    else ((width, 3, stride), (width, 3, 1))
                )
                x = Block(self.norm, layers, name=f"layer{stage + 1}.{block}")(x, train)
        return global_pool(x)


def from_torchvision(
    stored: Mapping[str, np.ndarray], shapes: dict[str, Any]
) -> dict[str, np.ndarray]:
    """Our parameters, from arrays with torchvision's names."""
    # Self-supervised checkpoints put the ResNet under a prefix such as "module.encoder.".
    landmark = "layer1.0.conv1.weight"
    prefixes = [key.removesuffix(landmark) for key in stored if key.endswith(landmark)]
    if len(prefixes) != 1:
        raise ValueError(f"holds {len(prefixes)}")
    params: dict[str, np.ndarray] = {}
    for key, array in stored.items():
        layer, _, kind = key.removeprefix(prefixes[0]).rpartition(".")
        if not key.startswith(prefixes[0]) or kind not in TORCH_NAMES:
            continue
        if array.ndim == 4:
            params[f"{layer}.kernel"] = array.transpose(2, 3, 1, 0)
        else:
            params[f"{layer}.{TORCH_NAMES[kind]}"] = array
    return params
