"""Class-balanced batches and distribution alignment."""

import jax
import numpy as np
import pytest
from helpers import assert_same, four_devices, learner, resolved

from al_jax.learners.network import balance
from al_jax.learners.network.state import LabelledSet
from al_jax.objectives.base import Batch

BALANCED = {"balance__batches": True, "balance__alignment": 1.0}
draw = jax.jit(jax.vmap(balance.balanced_rows, (None, None, 0, None)), static_argnums=3)


def labelled_set(labels, classes=6, capacity=32):
    order = np.pad(np.argsort(labels), (0, capacity - len(labels)))
    return LabelledSet(None, None, None, np.uint32(np.bincount(labels, minlength=classes)), order)


@pytest.mark.parametrize("seed", range(10))
def test_classes_take_turns_and_so_do_their_labels(seed):
    rng = np.random.default_rng(seed)
    labels = rng.choice(6, rng.integers(1, 33), p=rng.dirichlet(np.full(6, 0.5)))
    rows = np.ravel(draw(labelled_set(labels), np.uint32(seed), np.arange(60), 7))
    times_drawn = np.bincount(rows, minlength=len(labels))
    assert len(times_drawn) == len(labels)
    by_class = [times_drawn[labels == label] for label in np.unique(labels)]
    assert np.ptp([times.sum() for times in by_class]) <= 1
    assert max(np.ptp(times) for times in by_class) <= 1


def test_alignment_favours_a_neglected_class_and_never_one_without_labels():
    shares = np.float32([0.9, 0.05, 0.05])
    weights = balance.class_weights(labelled_set(np.array([0, 0, 0, 1]), 3), shares, 1.0)
    (aligned,) = Batch((), None, 0, None, weights).aligned(np.float32([[0.5, 0.2, 0.3]]))
    assert aligned.argmax() == 1
    assert (aligned.sum(), aligned[2]) == (pytest.approx(1), pytest.approx(0, abs=1e-5))


@four_devices
def test_balanced_training_resumes_on_another_number_of_devices():
    config = resolved("mixmatch", optimizer__name="sgd", **BALANCED)
    one, four = learner(config, labels=13), learner(config, devices=4, labels=13)
    list(one.train(3))
    four.restore(one.snapshot())
    for made in (one, four):
        list(made.train(6))
    assert np.ptp(one.snapshot()["predicted_shares"]) > 0
    assert_same(four.snapshot(), one.snapshot(), tolerance=2e-4)
