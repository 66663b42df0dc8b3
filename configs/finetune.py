"""DINOv2-small, trained further with FixMatch. It wants a GPU: a step takes seconds on a CPU.

    al_jax select --config=finetune --data=photos --workdir=work --budget=20

The frozen network chooses the first labels.
"""

from al_jax.config import Augment, Config, Data, FixMatch, Optimizer, Pretrain


def get_config() -> Config:
    return Config(
        method="fixmatch",
        model="dinov2_small",
        weights="facebook/dinov2-small",
        initial="even_herding",
        strategy="even_herding",
        budgets=(20, 20, 60),
        steps=300,
        finetune_steps=200,
        eval_every=100,
        eval_window=2,
        batch_size=8,
        unlabelled_ratio=2,
        data=Data(image_size=224),
        # The new head must learn quickly, and the backbone slowly enough to keep what it knows.
        optimizer=Optimizer("adam", 2e-3, 0.0, "constant", backbone_rate=1e-3),
        augment=Augment(cutout=0.25),
        # With no batch norm, leaving the weak views out of the backward pass changes nothing.
        fixmatch=FixMatch(joint_batch=False),
        pretrain=Pretrain(steps=0),
    )
