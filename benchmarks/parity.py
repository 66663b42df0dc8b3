"""Checks converted weights against timm and transformers, on real photographs.

It needs the `peers` extra.

    python -m benchmarks.parity [MODEL...]
"""

import sys

import jax
import numpy as np
import torch
import transformers
from safetensors.torch import load_file
from sklearn.datasets import load_sample_images

from al_jax.config import Config
from al_jax.learners import resolve
from al_jax.models import build_network, check_network, weights
from al_jax.models.text import TextEncoder
from al_jax.parallel import Devices

TOLERANCE = 1e-3
WEIGHTS = {f"dinov2_{size}": f"facebook/dinov2-{size}" for size in ("small", "base")}
WEIGHTS |= {model: f"timm/{model}.a1_in1k" for model in ("resnet18", "resnet50")}
WEIGHTS |= dict.fromkeys(("siglip2_base", "siglip2_text"), "google/siglip2-base-patch16-224")


def reference(model: str, name: str, inputs: torch.Tensor) -> torch.Tensor:
    if not model.startswith("resnet"):
        network = transformers.AutoModel.from_pretrained(name).eval()
        return getattr(network, "vision_model", network)(inputs).pooler_output
    import timm

    network = timm.create_model(model).eval()
    network.load_state_dict(load_file(weights.locate(name)))
    network.reset_classifier(0)
    return network(inputs)


def of_images(model: str, name: str) -> tuple[np.ndarray, torch.Tensor]:
    images = np.stack([photo[100:324, 200:424] for photo in load_sample_images().images])
    config = resolve(Config(model=model, weights=name, precision="float32"))
    network = build_network(config, (), Devices(1))
    variables = check_network(config, network, images.shape[1:])
    with jax.default_matmul_precision("highest"):
        ours = jax.jit(network.apply, static_argnums=2)(variables, images, False)["features"]
    inputs = torch.from_numpy((images / 255 - network.pixel_mean) / network.pixel_std).float()
    return ours, reference(model, name, inputs.permute(0, 3, 1, 2))


def of_texts(name: str) -> tuple[np.ndarray, torch.Tensor]:
    texts = ["this is a photo of a cat.", "ein riss im stahl", "猫"]
    tokenize = transformers.AutoTokenizer.from_pretrained(name)
    tokens = tokenize(texts, padding="max_length", max_length=64, return_tensors="pt")
    tower = transformers.AutoModel.from_pretrained(name).eval().text_model
    return TextEncoder(name).encode(texts), tower(tokens.input_ids).pooler_output


@torch.no_grad()
def largest_difference(model: str) -> float:
    name = WEIGHTS[model]
    ours, theirs = of_texts(name) if model == "siglip2_text" else of_images(model, name)
    difference = float(np.abs(ours - theirs.numpy()).max())
    print(f"{model}: features up to {theirs.max():.2f} differ by at most {difference:.1e}")
    return difference


if __name__ == "__main__":
    sys.exit(max(map(largest_difference, sys.argv[1:] or WEIGHTS)) > TOLERANCE)
