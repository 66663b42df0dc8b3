"""Checks converted ResNets against timm's own, on real photographs. Needs `pip install timm`.

python -m benchmarks.parity
"""

import sys

import jax
import numpy as np
import timm
import torch
from safetensors.torch import load_file
from sklearn.datasets import load_sample_images

from al_jax.config import Config
from al_jax.models import build_network, weights
from al_jax.objectives import resolve
from al_jax.parallel import Devices

TOLERANCE = 1e-3


def largest_difference(model: str, name: str) -> float:
    images = np.stack([photo[100:324, 200:424] for photo in load_sample_images().images])
    config = resolve(Config(model=model, weights=name, precision="float32"))
    network = build_network(config, (), Devices(1))
    shapes = jax.eval_shape(lambda: network.init(jax.random.key(0), images, train=False))
    with jax.default_matmul_precision("highest"):
        ours = network.apply(weights.load_backbone(shapes, name), images, train=False)["features"]

    reference = timm.create_model(model).eval()
    reference.load_state_dict(load_file(weights.locate(name)))
    reference.reset_classifier(0)
    inputs = (images / 255 - reference.default_cfg["mean"]) / reference.default_cfg["std"]
    with torch.no_grad():
        theirs = reference(torch.from_numpy(inputs).float().permute(0, 3, 1, 2)).numpy()
    difference = float(np.abs(ours - theirs).max())
    print(f"{name}: features up to {theirs.max():.2f} differ by at most {difference:.1e}")
    return difference


if __name__ == "__main__":
    worst = max(largest_difference(m, f"timm/{m}.a1_in1k") for m in ("resnet18", "resnet50"))
    sys.exit(worst > TOLERANCE)
