"""`al_jax.GraphClassifier` among scikit-learn's own."""

import pickle

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from al_jax import GraphClassifier


@pytest.fixture(scope="module")
def digits():
    points, truth = load_digits(return_X_y=True)
    return points[:900], truth[:900], np.where(np.arange(900) < 30, truth[:900], -1)


@pytest.mark.filterwarnings("ignore")
def test_it_passes_scikit_learns_checks():
    outcomes = check_estimator(GraphClassifier(), on_fail=None)
    assert [(o["check_name"], o["exception"]) for o in outcomes if o["status"] == "failed"] == []


def test_in_a_pipeline_it_gains_from_unlabelled_rows_and_pickles(digits):
    points, truth, labels = digits
    model = make_pipeline(PCA(30, random_state=0), GraphClassifier()).fit(points, labels)
    supervised = LogisticRegression(max_iter=1000).fit(points[:30], truth[:30])
    assert model.score(points, truth) > supervised.score(points, truth) + 0.05
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(copy.predict_proba(points), model.predict_proba(points))


@pytest.mark.parametrize("dtype", [object, str])
def test_text_labels_come_back_as_text(digits, dtype):
    points, _, labels = digits
    names = np.array([f"digit {n}" if n >= 0 else -1 for n in labels], dtype)
    model = GraphClassifier().fit(points, names)
    assert list(model.classes_) == [f"digit {n}" for n in range(10)]
    assert list(model.transduction_[:30]) == list(names[:30])
