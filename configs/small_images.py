"""Buchert et al.'s pipeline with the small network, for a CPU and images of about 32 pixels.

al_jax run --config=small_images[:ROW] --data=tfds:fashion_mnist --workdir=runs/fashion
"""

from al_jax.configs.papers import diversity_row

from al_jax.config import Augment, Config, Pretrain


def get_config(row: str = "proposed") -> Config:
    config = Config(
        budgets=(200, 50, 50),
        steps=2000,
        finetune_steps=600,
        batch_size=32,
        eval_every=500,
        eval_window=3,
        augment=Augment(shift=0.07),
        pretrain=Pretrain(steps=300, batch_size=32),
    )
    return diversity_row(config, row)
