"""Buchert et al.'s pipeline on scikit-learn's digits: offline, and quick on a laptop.

al_jax run [--config=digits:ROW] --workdir=runs/digits
"""

from al_jax.configs.papers import diversity_row

from al_jax.config import Augment, Config, MixMatch, Pretrain


def get_config(row: str = "proposed") -> Config:
    config = Config(
        budgets=(50, 25, 25),
        steps=500,
        finetune_steps=400,
        eval_every=50,
        eval_window=3,
        batch_size=32,
        # Digits are learnt quickly enough for a ramp far shorter than the published one.
        mixmatch=MixMatch(ramp_steps=500),
        # A mirrored digit is no digit, and a whole pixel is an eighth of the image.
        augment=Augment(flip=False, shift=0.08, rotate=12, zoom=0.1),
        pretrain=Pretrain(steps=150, batch_size=32),
    )
    return diversity_row(config, row)
