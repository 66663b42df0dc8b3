"""Training in bfloat16, the default on accelerators."""

import jax
import numpy as np
import pytest
from helpers import learner, resolved

from al_jax.objectives import METHODS, PRETRAINING_METHODS

STEPS = 40
SETTINGS = {"model": "plugins:TinyConvolutional", "precision": "bfloat16", "batch_size": 16}
SETTINGS |= {"unlabelled_ratio": 1, "augment__operations": 0, "contrast__warmup": 0.0}
SETTINGS |= {"augment__flip": False, "augment__shift": 0.0, "steps": STEPS, "finetune_steps": 12}
SETTINGS |= {"optimizer__name": "adam", "optimizer__learning_rate": 0.01}


@pytest.mark.parametrize("method", METHODS | PRETRAINING_METHODS)
def test_every_objective_learns_in_bfloat16(method):
    made = learner(resolved(method, **SETTINGS), labels=20)
    assert made.network.dtype == "bfloat16"
    losses = [b.metrics["loss"] for step in range(1, STEPS + 1) for b in made.train(step)]
    assert np.mean(losses[-8:]) < 0.9 * np.mean(losses[:4])
    # Small updates would vanish in weights and statistics of 8 significant bits.
    assert {leaf.dtype.name for leaf in jax.tree.leaves(made.state.variables)} == {"float32"}
    if method in METHODS:
        found = made.score(made.pool, frozenset({"probabilities"}))["probabilities"]
        # The first twenty digits are 0 to 9, twice.
        assert np.mean(found[:20].argmax(axis=1) == np.arange(20) % 10) > 0.8
