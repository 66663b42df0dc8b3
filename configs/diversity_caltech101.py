"""Buchert et al., Table I, on Caltech-101.

    al_jax run --config=diversity_caltech101[:ROW] --workdir=runs/diversity_caltech101

ROW is one of `papers.DIVERSITY_ROWS`.

The paper's cold start uses a ResNet-50 trained on ImageNet by BYOL. The default here is timm's
ResNet-50, trained on ImageNet WITH ITS LABELS. Name BYOL's weights with
--config.pretrain.weights=FILE.safetensors.
"""

from al_jax.configs.papers import diversity_row

from al_jax.config import Config, Data, MixMatch, Pretrain

EPOCH = 1024
# Accuracy in percent by row and labels, as the mean of three seeds.
PUBLISHED = {
    "proposed": {388: "51.39", 1552: "65.99"},
    "random_start": {388: "47.71", 1552: "64.47"},
    "consistency": {388: "47.71", 1552: "62.68"},
    "entropy": {1552: "≈56"},
    "coreset": {1552: "≈56"},
}


def get_config(row: str = "proposed") -> Config:
    config = Config(
        # TFDS keeps a background class and trains on 30 images a class; the paper does neither.
        data=Data(
            source="tfds:caltech101",
            image_size=224,
            resplit=True,
            test_fraction=0.1,
            exclude_classes=("background_google",),
        ),
        model="resnet18",
        budgets=(388, 388, 388, 388),
        steps=64 * EPOCH,
        finetune_steps=16 * EPOCH,
        eval_every=EPOCH,
        eval_window=6,
        augmentations=10,
        mixmatch=MixMatch(unlabelled_weight=150.0),
        pretrain=Pretrain(
            method="byol", model="resnet50", weights="timm/resnet50.a1_in1k", steps=0
        ),
    )
    return diversity_row(config, row)
