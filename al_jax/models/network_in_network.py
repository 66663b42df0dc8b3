"""RotNet's four-block Network in Network (Gidaris et al., 2018)."""

import flax.linen as nn
import jax

from al_jax.models.layers import Conv, Norm, global_pool, max_pool

# The leading kernel size and the three widths of each block.
BLOCKS = ((5, (192, 160, 96)), (5, (192,) * 3), (3, (192,) * 3), (3, (192,) * 3))


class NetworkInNetwork(nn.Module):
    norm: Norm

    @nn.compact
    def __call__(self, x: jax.Array, train: bool, blocks: int = len(BLOCKS)) -> jax.Array:
        for number, (size, widths) in enumerate(BLOCKS[:blocks], start=1):
            for position, width in enumerate(widths):
                x = nn.relu(self.norm()(Conv(width, 1 if position else size)(x), train))
            if number == 1:
                x = max_pool(x)
            elif number == 2:
                x = nn.avg_pool(x, (3, 3), (2, 2), padding=((1, 1), (1, 1)))
        return global_pool(x)

    def transfer(self, x: jax.Array, train: bool) -> jax.Array:
        """Block 2's features. Later blocks specialise in rotations and transfer far worse."""
        return self(x, train, blocks=2)
