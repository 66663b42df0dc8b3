"""Frozen DINOv2 views and the graph learner: the default for your own images.

    al_jax select --data=photos --workdir=work --budget=20
    al_jax run --config=pretrained:base --data=labelled_photos --workdir=runs/photos

With no argument it takes DINOv2-small, and SigLIP 2 for a project's class names and searches.
`small` and `base` take that DINOv2 alone. `base` takes four times as long to embed.
"""

from al_jax.config import Config, Data, Graph, Text
from al_jax.utils.lookup import entry


def get_config(size: str = "") -> Config:
    text, size = Text(weights="" if size else "google/siglip2-base-patch16-224"), size or "small"
    return Config(
        method="graph",
        model=entry("size", size, {"small": "dinov2_small", "base": "dinov2_base"}),
        weights=f"facebook/dinov2-{size}",
        initial="even_herding",
        strategy="even_herding",
        budgets=(20, 20, 60),
        data=Data(image_size=224),
        graph=Graph(views=True),
        text=text,
    )
