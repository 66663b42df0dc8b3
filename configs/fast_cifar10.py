"""CIFAR-10 from scratch with 50 labels, on a short schedule. UNTESTED AT FULL SCALE.

    al_jax run --config=fast_cifar10 --workdir=runs/fast_cifar10

Its aim is 93% in 10 minutes on one H100. docs/results.md has the small-scale measurements behind
each part.
"""

from al_jax.config import Config, Contrast, Data, FixMatch, Pretrain


def get_config() -> Config:
    return Config(
        data=Data(source="tfds:cifar10"),
        model="resnet18_small",
        pixel_mean=(0.4914, 0.4822, 0.4465),
        pixel_std=(0.2470, 0.2435, 0.2616),
        pretrain=Pretrain(method="simclr", steps=12_000, batch_size=512, warm_start=True),
        initial="maxherding",
        method="freematch",
        contrast=Contrast(weight=1.0),
        strategy="margin",
        budgets=(20, 15, 15),
        steps=6000,
        finetune_steps=5000,
        eval_every=1000,
        eval_window=3,
        fixmatch=FixMatch(joint_batch=False),
    )
