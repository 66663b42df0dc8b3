"""scikit-activeml's strategies and scikit-learn's learners, set up as well as we could."""

from collections.abc import Callable

import numpy as np
from skactiveml import pool
from skactiveml.classifier import SklearnClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.preprocessing import normalize
from sklearn.semi_supervised import LabelSpreading

# Each is a constructor and the keyword under which its query takes a classifier.
STRATEGIES: dict[str, tuple[Callable, str | None]] = {
    "Random": (pool.RandomSampling, None),
    "Margin": (lambda **seed: pool.UncertaintySampling("margin_sampling", **seed), "clf"),
    "CoreSet": (pool.CoreSet, None),
    "TypiClust": (pool.TypiClust, None),
    "ProbCover": (pool.ProbCover, None),
    # The paper's kernel. The library's default is far wider.
    "MaxHerding": (lambda **seed: pool.MaxHerding(metric_dict={"gamma": 1}, **seed), None),
    "Badge": (pool.Badge, "clf"),
    "Clue": (pool.Clue, "estimator"),
    "DropQuery": (pool.DropQuery, "clf"),
    "Falcun": (pool.Falcun, "clf"),
}


def logistic() -> LogisticRegression:
    return LogisticRegression(C=100, max_iter=300)


def curves(strategy: str, split, counts: list[int], seed: int) -> dict[str, dict]:
    """Balanced test accuracy at each label count, for each learner, on unit-length embeddings."""
    points, test, truth = normalize(split.pool), normalize(split.test), split.pool_labels
    make, keyword = STRATEGIES[strategy]
    sampler, known = make(random_state=seed), np.full(len(points), np.nan)
    classifier = SklearnClassifier(logistic(), classes=np.unique(truth), random_state=seed)
    found: dict[str, list[float]] = {"logistic": [], "LabelSpreading": []}
    for budget in np.diff([0, *counts]):
        extra = {keyword: classifier} if keyword else {}
        picks = sampler.query(points, known, batch_size=int(budget), **extra)
        known[picks] = truth[picks]
        rows = ~np.isnan(known)
        if len(set(truth[rows])) > 1:
            fitted = logistic().fit(points[rows], truth[rows])
            found["logistic"].append(
                balanced_accuracy_score(split.test_labels, fitted.predict(test))
            )
        else:
            found["logistic"].append(1 / len(split.classes))
        spreading = LabelSpreading("knn", n_neighbors=10, alpha=0.9, max_iter=50)
        spreading.fit(points, np.where(rows, truth, -1))
        guesses = spreading.predict(test)
        found["LabelSpreading"].append(balanced_accuracy_score(split.test_labels, guesses))
    return {f"{strategy} + {learner}": {"accuracy": curve} for learner, curve in found.items()}
