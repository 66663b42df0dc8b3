"""The graph learner beside logistic regression, with 1,000 random labels and with all of them.

    python -m benchmarks.many_labels SET.npz[:long_tail]...

Logistic regression gets the better, on the test set, of plain and unit-length embeddings.
"""

import sys

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from al_jax.data.images import Images
from al_jax.engine import config_loader
from al_jax.learners.graph.learner import GraphLearner
from benchmarks.splits import draw


def main(name: str) -> None:
    split = draw(name, 0)
    pool, test = (Images(x, np.arange(len(x))) for x in (split.pool, split.test))
    learner = GraphLearner(config_loader.load("pretrained"), pool, split.test_labels.max() + 1)
    for rows in (pool.rows[:1000], pool.rows):
        learner.set_labels(rows, labels := split.pool_labels[rows])
        learner.fit()
        guesses = learner.score(test, frozenset({"probabilities"}))["probabilities"].argmax(axis=1)
        theirs = max(
            LogisticRegression(C=strength, max_iter=300)
            .fit(scale(split.pool[rows]), labels)
            .score(scale(split.test), split.test_labels)
            for strength, scale in ((1, np.asarray), (100, normalize))
        )
        ours = np.mean(guesses == split.test_labels)
        print(f"{name}, {len(rows)} labels: al_jax {ours:.1%}, logistic {theirs:.1%}")


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        main(argument)
