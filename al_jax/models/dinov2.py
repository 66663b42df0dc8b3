"""DINOv2 (Oquab et al., 2023): a vision transformer whose class token is the embedding."""

import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

PATCH = 14
HEAD_WIDTH = 64


class Block(nn.Module):
    dtype: Any
    # Nothing reads the last block's patch tokens, so it computes the class token alone.
    class_token_only: bool

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        width = x.shape[-1]

        def dense(name: str, features: int, inputs: jax.Array) -> jax.Array:
            # XLA's CPU kernels are quickest on plain matrices.
            flat = nn.Dense(features, dtype=self.dtype, name=name)(
                inputs.reshape(-1, inputs.shape[-1])
            )
            return flat.reshape(*inputs.shape[:-1], features)

        def heads(name: str, inputs: jax.Array) -> jax.Array:
            return (
                dense(name, width, inputs).reshape(*inputs.shape[:2], -1, HEAD_WIDTH).swapaxes(1, 2)
            )

        context = nn.LayerNorm(1e-6, name="norm1")(x)
        kept = slice(1 if self.class_token_only else None)
        query = heads("query", context[:, kept]) / math.sqrt(HEAD_WIDTH)
        scores = jnp.matmul(query, heads("key", context).mT, preferred_element_type=jnp.float32)
        weights = jnp.exp(scores - jax.lax.stop_gradient(scores.max(axis=-1, keepdims=True)))
        mixed = (
            weights.astype(self.dtype)
            @ heads("value", context)
            / weights.sum(axis=-1, keepdims=True)
        )
        attended = dense("output", width, mixed.swapaxes(1, 2).reshape(len(x), -1, width))
        x = x[:, kept] + attended * self.param("layer_scale1", nn.initializers.ones, (width,))

        hidden = dense("fc1", 4 * width, nn.LayerNorm(1e-6, name="norm2")(x))
        hidden = hidden * (1 + jax.lax.erf(hidden / math.sqrt(2))) / 2
        return x + dense("fc2", width, hidden) * self.param(
            "layer_scale2", nn.initializers.ones, (width,)
        )


class DINOv2(nn.Module):
    """The residual stream stays in float32, whatever `dtype` the products use."""

    width: int = 384
    depth: int = 12
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, images: jax.Array, train: bool) -> jax.Array:
        count, side, _, channels = images.shape
        if side % PATCH:
            raise ValueError(f"data.image_size must be a multiple of {PATCH}")
        grid = side // PATCH
        patches = images.reshape(count, grid, PATCH, grid, PATCH, channels).swapaxes(2, 3)
        x = nn.Dense(self.width, dtype=self.dtype, name="patches")(
            patches.reshape(count, grid**2, -1)
        )
        initialise = nn.initializers.normal(0.02)
        token = self.param("class_token", initialise, (self.width,))
        x = jnp.concatenate([jnp.broadcast_to(token, (count, 1, self.width)), x], axis=1)
        x += self.param("positions", initialise, x.shape[1:])
        for number in range(self.depth):
            x = Block(self.dtype, number == self.depth - 1, name=f"block{number}")(x)
        return nn.LayerNorm(1e-6, name="norm")(x[:, 0])


def from_transformers(
    stored: dict[str, np.ndarray], shapes: dict[str, Any]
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
