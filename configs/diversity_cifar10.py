"""Buchert et al., Table I, on CIFAR-10.

    al_jax run --config=diversity_cifar10[:ROW] --workdir=runs/diversity_cifar10

ROW is one of `papers.DIVERSITY_ROWS`.
"""

from al_jax.configs.papers import diversity_row

from al_jax.config import Config, Data, Pretrain

EPOCH = 1024
# Accuracy in percent by row and labels, as the mean of five seeds.
PUBLISHED = {
    "proposed": {150: "87.90", 1000: "92.81"},
    "random_start": {150: "86.26", 1000: "92.41"},
    "consistency": {150: "86.26", 1000: "92.34"},
    "entropy": {1000: "≈60"},
    "coreset": {1000: "≈60"},
    "badge": {1000: "≈60"},
}


def get_config(row: str = "proposed") -> Config:
    config = Config(
        data=Data(source="tfds:cifar10"),
        model="wrn28_2",
        pixel_mean=(0.4914, 0.4822, 0.4465),
        pixel_std=(0.2470, 0.2435, 0.2616),
        budgets=(150, 50, 50, 250, 250, 250),
        steps=1024 * EPOCH,
        finetune_steps=128 * EPOCH,
        eval_every=EPOCH,
        eval_window=20,
        augmentations=50,
        pretrain=Pretrain(method="rotnet", model="nin", steps=100 * 391, batch_size=128),
    )
    return diversity_row(config, row)
