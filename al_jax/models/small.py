"""A five-layer network for tiny images, quick enough to train on a CPU."""

import flax.linen as nn
import jax

from al_jax.models.layers import Conv, Norm, global_pool


class SmallNet(nn.Module):
    norm: Norm

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        # The stem brings any image down to 16 pixels a side at most.
        stride = -(-max(x.shape[1:3]) // 16)
        layers = [(32, 2 * stride + 1, stride), (32, 3, 1), (64, 3, 2), (64, 3, 1), (128, 3, 2)]
        for layer in layers:
            x = nn.leaky_relu(self.norm()(Conv(*layer)(x), train), 0.1)
        return global_pool(x)
