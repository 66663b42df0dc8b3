"""Yuan et al.'s pipeline on scikit-learn's digits: offline, and quick on a laptop.

al_jax run --config=activematch_digits --workdir=runs/activematch_digits
"""

from al_jax.config import Augment, Config, Contrast, Views


def get_config() -> Config:
    return Config(
        method="activematch",
        initial="random",
        strategy="margin",
        budgets=(10, 40),
        steps=200,
        finetune_steps=1000,
        query_every=10,
        eval_every=100,
        eval_window=3,
        batch_size=16,
        # A mirrored digit is no digit, and a small crop of 8×8 pixels shows none.
        augment=Augment(flip=False, shift=0.08, rotate=12, zoom=0.1, cutout=0.3),
        contrast=Contrast(views=Views(min_area=0.6, jitter=0.5, blur=0.0)),
    )
