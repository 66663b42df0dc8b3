"""Yuan et al.'s pipeline with the small network, for a CPU and images of about 32 pixels.

al_jax run --config=activematch_small_images[:ROW] --data=tfds:fashion_mnist --workdir=runs/fashion
"""

from al_jax.configs.papers import activematch_row

from al_jax.config import Augment, Config, Contrast, FixMatch, Optimizer, Views


def get_config(row: str = "activematch") -> Config:
    config = Config(
        method="activematch",
        initial="random",
        strategy="margin",
        budgets=(20, 80),
        steps=200,
        finetune_steps=1400,
        query_every=8,
        eval_every=400,
        eval_window=2,
        batch_size=32,
        unlabelled_ratio=2,
        optimizer=Optimizer(name="adam", learning_rate=0.004, weight_decay=1e-4),
        fixmatch=FixMatch(joint_batch=False),
        augment=Augment(shift=0.07, cutout=0.3),
        contrast=Contrast(views=Views(min_area=0.6, jitter=0.5, blur=0.0)),
    )
    return activematch_row(config, row)
