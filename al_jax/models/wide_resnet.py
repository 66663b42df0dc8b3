"""Wide ResNet-28 (Zagoruyko and Komodakis, 2016), in the form that MixMatch uses."""

import flax.linen as nn
import jax

from al_jax.models.layers import Conv, Norm, global_pool

BLOCKS_PER_STAGE = 4


class WideResNet(nn.Module):
    norm: Norm
    width: int = 2

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        def activate(x: jax.Array) -> jax.Array:
            return nn.leaky_relu(self.norm()(x, train), 0.1)

        x = Conv(16)(x)
        for stage in range(3):
            features = 16 * self.width * 2**stage
            for block in range(BLOCKS_PER_STAGE):
                stride = 2 if stage and not block else 1
                activated = activate(x)
                y = Conv(features)(activate(Conv(features, 3, stride)(activated)))
                if x.shape[-1] != features:
                    x = Conv(features, 1, stride)(x if stage else activated)
                x = x + y
        return global_pool(activate(x))
