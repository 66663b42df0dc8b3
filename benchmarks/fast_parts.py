"""A config that changes one part of `fast_cifar10` at a time, in miniature.

    al_jax sweep --workdir=runs/parts --data=DATA --vary=seed=0,1,2 \\
      --vary=config=benchmarks/fast_parts.py:{base,rotnet,margin}

The argument is one of CHANGES. DATA should hold training images only, of about 32 pixels. A fifth
is held out, so that no test label takes part in the choice.
"""

from al_jax.config import Config, update
from al_jax.engine import config_loader
from al_jax.utils import lookup

MINIATURE = {
    "model": "small",
    "data.pool_size": 10_000,
    "data.test_size": 2000,
    "pixel_mean": (0.5,),
    "pixel_std": (0.5,),
    "batch_size": 32,
    "unlabelled_ratio": 2,
    "steps": 400,
    "finetune_steps": 300,
    "mixmatch.ramp_steps": 2000,
    "augment.shift": 0.07,
    "augment.cutout": 0.3,
    "pretrain.steps": 1500,
    "pretrain.batch_size": 64,
    "pretrain.optimizer.learning_rate": 0.1,
}
BASE = {"contrast.weight": 0.0, "strategy": "even_herding"}
CHANGES = {
    "base": {},
    "rotnet": {"pretrain.method": "rotnet", "pretrain.batch_size": 32},
    "cold": {"pretrain.warm_start": False},
    "random_start": {"initial": "random"},
    "kmeans_start": {"initial": "kmeans++"},
    "fixmatch": {"method": "fixmatch"},
    "mixmatch": {"method": "mixmatch", "unlabelled_ratio": 1},
    "contrast": {"contrast.weight": 1.0},
    "random": {"strategy": "random"},
    "consistency": {"strategy": "consistency_embedding"},
    "margin": {"strategy": "margin"},
    "fast": {"strategy": "margin", "contrast.weight": 1.0},
}


def get_config(change: str = "base") -> Config:
    settings = MINIATURE | BASE | lookup.entry("change", change, CHANGES)
    return update(config_loader.load("fast_cifar10"), settings)
