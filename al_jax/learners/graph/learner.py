"""The graph learner, behind the interface that all learners have."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from al_jax.config import Config
from al_jax.data.images import EMBEDDING, TEXT, Images
from al_jax.learners.base import Predictor
from al_jax.learners.frozen import FrozenLearner, HeadPredictor
from al_jax.learners.graph import head, heat, weighing
from al_jax.learners.graph.predictor import ViewsPredictor
from al_jax.learners.graph.views import RARE, PoolViews
from al_jax.models.text import TextEncoder
from al_jax.parallel import Devices

NO_ROWS = np.empty(0, int)


class GraphLearner(FrozenLearner):
    takes_views = True

    def __init__(self, config: Config, pool: Images, classes: int, planned_steps: int = 0) -> None:
        super().__init__(config, pool, classes, planned_steps)
        # These two need no label, and are shared by `for_classes`.
        self._views, self._texts = PoolViews(pool, config.graph), TextEncoder(config.text.weights)
        self._zero_shot: np.ndarray | None = None

    @classmethod
    def predictor(cls, config: Config, classes: int, weights: dict, devices: Devices) -> Predictor:
        if "views" in weights:
            return ViewsPredictor(weights)
        return HeadPredictor(head.GraphHead(**weights["head"]))

    @property
    def mean(self) -> np.ndarray:
        return self._views[EMBEDDING].mean

    @property
    def points(self) -> np.ndarray:
        return self._views[EMBEDDING].points

    def set_class_names(self, names: Sequence[str]) -> None:
        if TEXT in self.pool.fields:
            logits = self._texts.logits(self.pool.field(TEXT)[:], names)
            self._zero_shot = special.softmax(logits, axis=1)

    def fitted(self, rows: np.ndarray, labels: np.ndarray) -> dict:
        self._labelled = rows, labels
        shares = weighing.weigh(self._views, rows, labels)
        heads, self._held_out = head.fit(
            self._views, shares, rows, labels, self.classes, self._zero_shot
        )
        if list(heads) == [EMBEDDING]:
            return {"head": heads[EMBEDDING]._asdict()}
        fitted = {
            "views": {name: each._asdict() for name, each in heads.items()},
            "shares": {name: np.array(share) for name, share in shares.items()},
        }
        return fitted | ({"rarity": self._views.rarity._asdict()} if RARE in heads else {})

    def weights(self) -> dict:
        weights = super().weights()
        if "head" not in weights:
            alone = {EMBEDDING: 1.0}
            heads, _ = head.fit(self._views, alone, *self._labelled, self.classes, self._zero_shot)
            weights["head"] = heads[EMBEDDING]._asdict()
        return weights

    def view_weights(self) -> dict[str, float]:
        if self._fitted is None:
            return weighing.weigh(self._views, NO_ROWS, NO_ROWS)
        shares = self._fitted.get("shares", {EMBEDDING: 1})
        return {name: float(shares[name]) for name in self._views.names if name in shares}

    def embeddings_for_strategies(self) -> np.ndarray:
        return self._views.for_strategies(self.view_weights())

    def probabilities(self, inputs: Images) -> np.ndarray:
        predictor = self.own_predictor()
        if inputs is self.pool and isinstance(predictor, ViewsPredictor):
            # The pool's rare view is known already.
            return predictor.of_views({name: self._views[name].vectors for name in predictor.heads})
        return predictor.probabilities(inputs)

    def held_out_probabilities(self, rows: np.ndarray) -> np.ndarray:
        return self._held_out

    def heat_map(self, row: int, predicted: np.ndarray | None) -> np.ndarray | None:
        if RARE not in self._views.names:
            return None
        if predicted is None:
            return heat.rare_regions(self._views, row)
        name = heat.view_for(self.view_weights())
        linear, _ = head.discriminant(self._views[name].points, predicted, self.classes)
        direction = linear[:, predicted[row]] - linear[:, np.unique(predicted)].mean(axis=1)
        return heat.for_class(self._views, row, name, direction)
