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
from al_jax.models import build_network, weights
from al_jax.parallel import Devices

TOLERANCE = 1e-3
WEIGHTS = {f"dinov2_{size}": f"facebook/dinov2-{size}" for size in ("small", "base")}
WEIGHTS |= {model: f"timm/{model}.a1_in1k" for model in ("resnet18", "resnet50")}


def reference(model: str, name: str, inputs: torch.Tensor) -> torch.Tensor:
    if model.startswith("dinov2"):
        return transformers.AutoModel.from_pretrained(name).eval()(inputs).pooler_output
    import timm

    network = timm.create_model(model).eval()
    network.load_state_dict(load_file(weights.locate(name)))
    network.reset_classifier(0)
    return network(inputs)


def largest_difference(model: str, name: str) -> float:
    images = np.stack([photo[100:324, 200:424] for photo in load_sample_images().images])
    config = resolve(Config(model=model, weights=name, precision="float32"))
    network = build_network(config, (), Devices(1))
    shapes = jax.eval_shape(lambda: network.init(jax.random.key(0), images, train=False))
    with jax.default_matmul_precision("highest"):
        ours = network.apply(weights.load_backbone(shapes, name), images, train=False)["features"]

    inputs = (images / 255 - weights.IMAGENET_MEAN) / weights.IMAGENET_STD
    with torch.no_grad():
        theirs = reference(
            model, name, torch.from_numpy(inputs).float().permute(0, 3, 1, 2)
        ).numpy()
    difference = float(np.abs(ours - theirs).max())
    print(f"{name}: features up to {theirs.max():.2f} differ by at most {difference:.1e}")
    return difference


if __name__ == "__main__":
    worst = max(largest_difference(model, WEIGHTS[model]) for model in sys.argv[1:] or WEIGHTS)
    sys.exit(worst > TOLERANCE)
