"""ResNet-18 and -50 (He et al., 2016). Layers carry torchvision's names, so its weights load."""

import flax.linen as nn
import jax

from al_jax.models.layers import Conv, Norm, global_pool, max_pool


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
