"""Random transforms that run on the device.

Each takes a key and one uint8 image [H, W, C], and returns float32 values from 0 to 255.
`jax.vmap` makes a batch of them.
"""

from al_jax.augment.contrastive import contrastive_view
from al_jax.augment.geometry import weak_view
from al_jax.augment.randaugment import strong_view

__all__ = ["contrastive_view", "strong_view", "weak_view"]
