"""Yuan et al.'s pipeline on scikit-learn's digits: offline, and quick on a laptop.

al_jax run --config=activematch_digits[:ROW] --workdir=runs/activematch_digits
"""

from al_jax.configs.papers import activematch_row

from al_jax.config import Augment, Config, Contrast, FixMatch, MixMatch, Optimizer, Views


def get_config(row: str = "activematch") -> Config:
    config = Config(
        method="activematch",
        initial="random",
        strategy="margin",
        budgets=(10, 30),
        steps=150,
        finetune_steps=1400,
        query_every=15,
        eval_every=100,
        eval_window=3,
        batch_size=32,
        unlabelled_ratio=2,
        # Adam learns a newly found class within the few steps before the next query.
        optimizer=Optimizer(name="adam", learning_rate=0.004, weight_decay=1e-4),
        # For the row that trains with MixMatch. Digits need no longer ramp.
        mixmatch=MixMatch(ramp_steps=2000),
        # At 0.95, a class with no label is absorbed by a neighbour before a query can find it.
        fixmatch=FixMatch(threshold=0.995, joint_batch=False),
        # A mirrored digit is no digit, and a small crop of 8×8 pixels shows none.
        augment=Augment(flip=False, shift=0.08, rotate=12, zoom=0.1, cutout=0.3),
        contrast=Contrast(views=Views(min_area=0.6, jitter=0.5, blur=0.0)),
    )
    return activematch_row(config, row)
