"""The graph learner as a scikit-learn estimator."""

import warnings
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from al_jax.config import Config, Graph, validate
from al_jax.data.arrays import check_embedding_length
from al_jax.data.images import Images
from al_jax.learners.frozen import HeadPredictor
from al_jax.learners.graph.head import GraphHead
from al_jax.learners.graph.learner import GraphLearner

UNLABELLED = -1


class GraphClassifier(ClassifierMixin, BaseEstimator):
    """Classifies embeddings from a few labels and many unlabelled rows.

    It smooths the embeddings over their neighbour graph, spreads the labels, and fits a head that
    needs no graph, so it also classifies rows that `fit` never saw. It compares directions from
    the mean, which suits the embeddings of a pretrained network, and not tables of mixed features.

    Args:
      n_neighbors: The links from each row.
      max_graph_size: The most rows in the graph. Any others are attached to their neighbours in it.

    Attributes:
      classes_: The labels, in the order of the columns of `predict_proba`.
      label_distributions_: [N, C] class probabilities for the rows that `fit` was given.
      transduction_: [N] labels for those rows: the given one, or else the predicted.

    Example:
      >>> labels = np.full(len(embeddings), -1)
      >>> labels[[3, 40, 77]] = [0, 1, 2]
      >>> GraphClassifier().fit(embeddings, labels).predict(new_embeddings)
    """

    def __init__(self, n_neighbors: int = 10, max_graph_size: int = 20_000) -> None:
        self.n_neighbors = n_neighbors
        self.max_graph_size = max_graph_size

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learns from all the rows of `X`.

        Args:
          X: [N, D] embeddings.
          y: [N] labels, with -1 for a row that has none. Give text labels the dtype `object`.

        Raises:
          ValueError: An argument is misshapen, or fewer than two classes have a label.
        """
        embeddings, targets = validate_data(self, X, y, dtype=np.float32)
        check_embedding_length("X", embeddings.shape[1])
        settings = Graph(*(np.asarray(n).item() for n in (self.n_neighbors, self.max_graph_size)))
        validate(config := Config(method="graph", graph=settings))
        rows = _labelled_rows(targets)
        check_classification_targets(targets[rows])
        classes, labels = np.unique(targets[rows], return_inverse=True)
        if len(classes) < 2:
            raise ValueError(f"Labels of two or more classes are needed, not {len(classes)} class.")

        learner = GraphLearner(config, Images.of(embeddings), len(classes))
        learner.set_labels(rows, labels)
        learner.fit()
        self.classes_, self.head_ = classes, GraphHead(**learner.weights()["head"])
        self.label_distributions_ = self._probabilities(embeddings)
        self.transduction_ = classes[self.label_distributions_.argmax(axis=1)]
        self.transduction_[rows] = targets[rows]
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """[N, C] class probabilities for [N, D] embeddings."""
        check_is_fitted(self)
        return self._probabilities(validate_data(self, X, dtype=np.float32, reset=False))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The likeliest of `classes_` for each of [N, D] embeddings."""
        probabilities = self.predict_proba(X)
        return self.classes_[probabilities.argmax(axis=1)]

    def _probabilities(self, embeddings: np.ndarray) -> np.ndarray:
        probabilities = HeadPredictor(self.head_).probabilities(Images.of(embeddings))
        return probabilities / probabilities.sum(axis=1, keepdims=True, dtype=np.float64)


def _labelled_rows(targets: np.ndarray) -> np.ndarray:
    # In an array of text, NumPy has turned -1 into "-1".
    marker = str(UNLABELLED) if targets.dtype.kind == "U" else UNLABELLED
    is_labelled = targets != marker
    if set(targets.tolist()) == {-1, 1}:
        # One labelled class could teach nothing, and this is a usual way to write two.
        warnings.warn("y holds only -1 and 1, so -1 is taken for a class.", stacklevel=3)
        is_labelled[:] = True
    return np.flatnonzero(is_labelled)
