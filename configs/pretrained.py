"""Frozen DINOv2 embeddings and the graph learner: the default for your own images.

    al_jax select --data=photos --workdir=work --budget=20
    al_jax run --config=pretrained:base --data=labelled_photos --workdir=runs/photos

The argument is the size of DINOv2: small, or base, which takes four times as long to embed.
"""

from al_jax.config import Config, Data
from al_jax.utils.lookup import entry


def get_config(size: str = "small") -> Config:
    return Config(
        method="graph",
        model=entry("size", size, {"small": "dinov2_small", "base": "dinov2_base"}),
        weights=f"facebook/dinov2-{size}",
        initial="even_herding",
        strategy="even_herding",
        budgets=(20, 20, 60),
        data=Data(image_size=224),
    )
