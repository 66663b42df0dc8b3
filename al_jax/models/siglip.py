"""SigLIP 2 (Tschannen et al., 2025): two towers that embed images and texts in one space."""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from al_jax.models.transformer import Block, attention, embedded_patches, perceptron

PATCH = 16
# Our names for the layers of a block, by those of `transformers`.
LAYERS = {
    "layer_norm1": "norm1",
    "layer_norm2": "norm2",
    "fc1": "fc1",
    "fc2": "fc2",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "output",
}


class SigLIP(nn.Module):
    """The image tower. A learnt probe attends to the patches, and becomes the embedding."""

    width: int = 768
    depth: int = 12
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, images: jax.Array, train: bool) -> jax.Array:
        initialise = nn.initializers.normal(0.02)
        x = embedded_patches(images, PATCH, self.width, self.dtype)
        x += self.param("positions", initialise, x.shape[1:])
        for number in range(self.depth):
            x = Block(self.dtype, approximate_gelu=True, name=f"block{number}")(x)
        probe = self.param("probe", initialise, (self.width,))
        probes = jnp.broadcast_to(probe, (len(x), 1, self.width))
        x = attention(probes, nn.LayerNorm(1e-6, name="norm")(x), self.dtype)[:, 0]
        return x + perceptron(nn.LayerNorm(1e-6, name="norm2")(x), self.dtype, True)


class TextTower(nn.Module):
    """Takes the tokens' vectors, so that their table, half of the file, need not be loaded."""

    depth: int

    @nn.compact
    def __call__(self, tokens: jax.Array) -> jax.Array:
        x = tokens + self.param("positions", nn.initializers.zeros, tokens.shape[1:])
        for number in range(self.depth):
            last = -1 if number == self.depth - 1 else None
            x = Block(jnp.float32, last, approximate_gelu=True, name=f"block{number}")(x)
        return nn.Dense(x.shape[-1], name="head")(nn.LayerNorm(1e-6, name="norm")(x[:, 0]))


def from_transformers(
    stored: Mapping[str, np.ndarray], shapes: dict[str, Any]
) -> dict[str, np.ndarray]:
    """The image tower's parameters, from arrays with `transformers`' names."""
    kernel = stored["vision_model.embeddings.patch_embedding.weight"]
    params = _shared_parameters(stored, "vision_model") | {
        "patches.kernel": kernel.transpose(2, 3, 1, 0).reshape(-1, len(kernel)),
        "patches.bias": stored["vision_model.embeddings.patch_embedding.bias"],
        "probe": stored["vision_model.head.probe"].ravel(),
    }
    params |= _layer(stored, "vision_model.post_layernorm", "norm")
    pooling = {"attention.out_proj": "output", "layernorm": "norm2"}
    for theirs, ours in (pooling | {"mlp.fc1": "fc1", "mlp.fc2": "fc2"}).items():
        params |= _layer(stored, f"vision_model.head.{theirs}", ours)
    kernels = np.split(stored["vision_model.head.attention.in_proj_weight"], 3)
    biases = np.split(stored["vision_model.head.attention.in_proj_bias"], 3)
    for name, weight, bias in zip(("query", "key", "value"), kernels, biases, strict=True):
        params |= {f"{name}.kernel": weight.T, f"{name}.bias": bias}
    return params


def text_from_transformers(stored: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return (
        _shared_parameters(stored, "text_model")
        | _layer(stored, "text_model.final_layer_norm", "norm")
        | _layer(stored, "text_model.head", "head")
    )


def _shared_parameters(stored: Mapping[str, np.ndarray], tower: str) -> dict[str, np.ndarray]:
    params = {"positions": stored[f"{tower}.embeddings.position_embedding.weight"]}
    for key in stored:
        if key.startswith(f"{tower}.encoder.layers.") and key.endswith(".weight"):
            _, _, _, number, *_, layer, _ = key.split(".")
            params |= _layer(stored, key.removesuffix(".weight"), f"block{number}.{LAYERS[layer]}")
    return params


def _layer(stored: Mapping[str, np.ndarray], theirs: str, ours: str) -> dict[str, np.ndarray]:
    weight = stored[f"{theirs}.weight"]
    leaf = "scale" if weight.ndim == 1 else "kernel"
    return {f"{ours}.{leaf}": weight.T, f"{ours}.bias": stored[f"{theirs}.bias"]}
