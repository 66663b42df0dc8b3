"""Logistic regression on the pixels of the images that a run had labelled at each round.

    python -m benchmarks.logistic WORKDIR...

Its regularisation is chosen by cross-validation on those labels.
"""

import json
import sys
import warnings

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

from al_jax import data
from al_jax.engine.workdir import Workdir
from al_jax.experiment.manifest import read_manifest


def main(name: str) -> None:
    workdir = Workdir(name)
    dataset, ids = data.load(read_manifest(workdir).config.data), []
    test = dataset.test[:].reshape(len(dataset.test), -1) / 255
    for entry in json.loads(workdir.results.read_text())["rounds"]:
        ids += entry["selected"]
        rows = np.flatnonzero(np.isin(dataset.pool_ids, ids))
        model = GridSearchCV(LogisticRegression(max_iter=500), {"C": np.logspace(-2, 2, 5)}, cv=3)
        model.fit(dataset.pool[rows].reshape(len(rows), -1) / 255, dataset.pool_labels[rows])
        theirs = model.score(test, dataset.test_labels)
        print(f"{name}, {len(rows)} labels: run {entry['accuracy']:.2%}, logistic {theirs:.2%}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for argument in sys.argv[1:]:
        main(argument)
