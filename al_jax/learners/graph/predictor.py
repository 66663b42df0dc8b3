"""Classifies new images with the graph learner's heads."""

import logging
from collections.abc import Mapping

import numpy as np

from al_jax.data.images import EMBEDDING, OWN, TEXT, Images
from al_jax.errors import UserError
from al_jax.learners.frozen import HeadPredictor, probabilities_of
from al_jax.learners.graph import views
from al_jax.learners.graph.head import GraphHead
from al_jax.learners.graph.rarity import Rarity

log = logging.getLogger(__name__)
HOW_TO_GIVE = {
    OWN: "your own embeddings. Give those of these images too: --embeddings, or embeddings=",
    TEXT: "SigLIP's embeddings. Give it images",
}


def missing_view(name: str) -> UserError:
    need = HOW_TO_GIVE.get(name, "DINOv2's middle views. Give it images")
    return UserError(f"This classifier relies on {need}.")


class ViewsPredictor(HeadPredictor):
    """Adds up the heads of several views. Bare embeddings get a head that was fitted to them alone.

    In `weights`, "views" has the former, "shares" their weights, and "head" the latter.
    """

    def __init__(self, weights: dict) -> None:
        self._weights = weights
        self.heads = {name: GraphHead(**arrays) for name, arrays in weights["views"].items()}
        self._rarity = Rarity(**weights["rarity"]) if "rarity" in weights else None

    def probabilities(self, inputs: Images) -> np.ndarray:
        if inputs.fields == (EMBEDDING,):
            if self._weights["shares"].get(EMBEDDING, 0) < 0.5:
                log.warning(
                    "This classifier relies on more than the embedding, and is less accurate on "
                    "that alone. Give it images, or the whole file from `al_jax embed`."
                )
            return HeadPredictor(GraphHead(**self._weights["head"])).probabilities(inputs)
        if missing := sorted(self.heads.keys() - set(views.names_in(inputs))):
            raise missing_view(missing[0])
        return self.of_views({n: views.vectors_of(inputs, n, self._rarity) for n in self.heads})

    def of_views(self, vectors: Mapping[str, Images]) -> np.ndarray:
        return probabilities_of([(head, vectors[name]) for name, head in self.heads.items()])
