"""A linear probe: logistic regression on the labelled embeddings alone, as the usual baseline."""

from typing import NamedTuple

import numpy as np

from al_jax.config import Config, flatten
from al_jax.data.images import Images
from al_jax.learners.base import Predictor
from al_jax.learners.frozen import FrozenLearner, HeadPredictor
from al_jax.parallel import Devices
from al_jax.utils.vectors import centre, unit_rows

# scikit-learn's C. Embeddings of unit length need far less regularisation than its default.
INVERSE_REGULARISATION = 100
# The logit of a class that has no label.
NEVER = -1e6


class LinearHead(NamedTuple):
    mean: np.ndarray  # [D]
    linear: np.ndarray  # [D, C]
    bias: np.ndarray  # [C]

    def logits(self, points: np.ndarray) -> np.ndarray:
        return points @ self.linear + self.bias


class LinearProbe(FrozenLearner):
    def __init__(self, config: Config, pool: Images, classes: int, planned_steps: int = 0) -> None:
        super().__init__(config, pool, classes, planned_steps)
        embeddings = self.features(pool)
        self._mean = centre(embeddings)
        self._points = unit_rows(embeddings - self._mean)

    @property
    def mean(self) -> np.ndarray:
        return self._mean

    @property
    def points(self) -> np.ndarray:
        return self._points

    @classmethod
    def predictor(cls, config: Config, classes: int, weights: dict, devices: Devices) -> Predictor:
        return HeadPredictor(LinearHead(**weights["head"]))

    @classmethod
    def unused_settings(cls, config: Config) -> list[str]:
        graph = [name for name in flatten(config) if name.startswith("graph.")]
        return super().unused_settings(config) + graph

    def fitted(self, rows: np.ndarray, labels: np.ndarray) -> dict:
        from sklearn.linear_model import LogisticRegression

        linear = np.zeros((len(self.mean), self.classes), np.float32)
        bias, known = np.full(self.classes, NEVER, np.float32), np.unique(labels)
        bias[known] = 0
        if len(known) > 1:
            model = LogisticRegression(C=INVERSE_REGULARISATION, max_iter=1000)
            model.fit(self.points[rows], labels)
            # For two classes there is one row of coefficients, which is the second class's.
            fitted = known[-len(model.coef_) :]
            linear[:, fitted], bias[fitted] = model.coef_.T, model.intercept_
        return {"head": LinearHead(self.mean, linear, bias)._asdict()}
