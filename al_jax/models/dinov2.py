"""DINOv2 (Oquab et al., 2023): a vision transformer whose class token is the embedding."""

import math
from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from al_jax.models.transformer import Block, embedded_patches

PATCH = 14


class DINOv2(nn.Module):
    """It sows "middle": all tokens two thirds of the way up, through the final norm."""

    width: int = 384
    depth: int = 12
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, images: jax.Array, train: bool) -> jax.Array:
        x = embedded_patches(images, PATCH, self.width, self.dtype)
        initialise, norm = nn.initializers.normal(0.02), nn.LayerNorm(1e-6, name="norm")
        token = self.param("class_token", initialise, (self.width,))
        x = jnp.concatenate([jnp.broadcast_to(token, (len(x), 1, self.width)), x], axis=1)
        x += self.param("positions", initialise, x.shape[1:])
        for number in range(self.depth):
            if number == 2 * self.depth // 3:
                self.sow("intermediates", "middle", norm(x))
            only_token = 0 if number == self.depth - 1 else None
            x = Block(self.dtype, only_token, has_layer_scale=True, name=f"block{number}")(x)
        return norm(x[:, 0])


def from_transformers(
    stored: Mapping[str, np.ndarray], shapes: dict[str, Any]
) -> dict[str, np.ndarray]:
    """Our parameters, of these `shapes`, from arrays with `transformers`' names."""
    tokens = shapes["positions"][0]
    kernel = stored["embeddings.patch_embeddings.projection.weight"]
    params = {
        "patches.kernel": kernel.transpose(2, 3, 1, 0).reshape(-1, len(kernel)),
        "patches.bias": stored["embeddings.patch_embeddings.projection.bias"],
        "class_token": stored["embeddings.cls_token"].ravel(),
        "positions": _resized(stored["embeddings.position_embeddings"][0], tokens),
        "norm.scale": stored["layernorm.weight"],
        "norm.bias": stored["layernorm.bias"],
    }
    for key, array in stored.items():
        if key.startswith("encoder.layer."):
            _, _, number, *_, layer, kind = key.split(".")
            layer = "output" if layer == "dense" else layer
            weight = "scale" if array.ndim == 1 else "kernel"
            leaf = {"lambda1": "", "weight": f".{weight}"}.get(kind, f".{kind}")
            params[f"block{number}.{layer}{leaf}"] = array.T
    return params


def _resized(positions: np.ndarray, tokens: int) -> np.ndarray:
    """PyTorch's bicubic resampling, whose kernel (a = −0.75) is not JAX's or Pillow's."""
    before, after = math.isqrt(len(positions) - 1), math.isqrt(tokens - 1)
    centres = (np.arange(after)[:, None] + 0.5) * before / after - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    d = np.abs(taps - centres)
    weights = np.where(d <= 1, (1.25 * d - 2.25) * d * d + 1, -0.75 * (((d - 5) * d + 8) * d - 4))
    matrix = np.einsum("at,atb->ab", weights, np.eye(before)[taps.clip(0, before - 1)])
    grid = positions[1:].reshape(before, before, -1)
    resized = np.einsum("ay,bx,yxd->abd", matrix, matrix, grid, optimize=True)
    return np.concatenate([positions[:1], resized.reshape(after**2, -1)])
