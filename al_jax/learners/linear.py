"""A linear probe: logistic regression on the labelled embeddings alone, as the usual baseline."""

from typing import NamedTuple

import numpy as np

from al_jax.config import Config, flatten
from al_jax.learners.frozen import FrozenLearner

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
    head_type = LinearHead

    @classmethod
    def unused_settings(cls, config: Config) -> list[str]:
        graph = [name for name in flatten(config) if name.startswith("graph.")]
        return super().unused_settings(config) + graph

    def fitted_head(self, rows: np.ndarray, labels: np.ndarray) -> LinearHead:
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
        return LinearHead(self.mean, linear, bias)
