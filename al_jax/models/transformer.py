"""The pre-norm transformer block that DINOv2 and SigLIP share."""

import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

HEAD_WIDTH = 64


class Block(nn.Module):
    """The residual stream stays in float32, whatever `dtype` the products use."""

    dtype: Any
    # A last block computes only the token that is read afterwards.
    only_token: int | None = None
    has_layer_scale: bool = False
    approximate_gelu: bool = False

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        context = nn.LayerNorm(1e-6, name="norm1")(x)
        kept = slice(None) if self.only_token is None else jnp.array([self.only_token])
        x = x[:, kept] + self._scaled(
            "layer_scale1", attention(context[:, kept], context, self.dtype)
        )
        hidden = perceptron(nn.LayerNorm(1e-6, name="norm2")(x), self.dtype, self.approximate_gelu)
        return x + self._scaled("layer_scale2", hidden)

    def _scaled(self, name: str, x: jax.Array) -> jax.Array:
        if not self.has_layer_scale:
            return x
        return x * self.param(name, nn.initializers.ones, x.shape[-1:])


# These add their layers to the module that calls them.


def attention(queries: jax.Array, context: jax.Array, dtype: Any) -> jax.Array:
    width = context.shape[-1]

    def heads(name: str, inputs: jax.Array) -> jax.Array:
        projected = dense(name, width, inputs, dtype)
        return projected.reshape(*inputs.shape[:2], -1, HEAD_WIDTH).swapaxes(1, 2)

    query = heads("query", queries) / math.sqrt(HEAD_WIDTH)
    scores = jnp.matmul(query, heads("key", context).mT, preferred_element_type=jnp.float32)
    weights = jnp.exp(scores - jax.lax.stop_gradient(scores.max(axis=-1, keepdims=True)))
    mixed = weights.astype(dtype) @ heads("value", context) / weights.sum(axis=-1, keepdims=True)
    return dense("output", width, mixed.swapaxes(1, 2).reshape(len(context), -1, width), dtype)


def perceptron(x: jax.Array, dtype: Any, approximate_gelu: bool) -> jax.Array:
    hidden = dense("fc1", 4 * x.shape[-1], x, dtype)
    if approximate_gelu:
        hidden = nn.gelu(hidden)
    else:
        hidden = hidden * (1 + jax.lax.erf(hidden / math.sqrt(2))) / 2
    return dense("fc2", x.shape[-1], hidden, dtype)


def dense(name: str, features: int, inputs: jax.Array, dtype: Any) -> jax.Array:
    # XLA's CPU kernels are quickest on plain matrices.
    flat = nn.Dense(features, dtype=dtype, name=name)(inputs.reshape(-1, inputs.shape[-1]))
    return flat.reshape(*inputs.shape[:-1], features)


def embedded_patches(images: jax.Array, patch: int, width: int, dtype: Any) -> jax.Array:
    """[N, patches, width], row by row."""
    count, side, _, channels = images.shape
    if side % patch:
        raise ValueError(f"data.image_size must be a multiple of {patch}")
    grid = side // patch
    patches = images.reshape(count, grid, patch, grid, patch, channels).swapaxes(2, 3)
    return dense("patches", width, patches.reshape(count, grid**2, -1), dtype)
