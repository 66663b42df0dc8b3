import numpy as np
import pytest
from helpers import softmax

import al_jax
from al_jax.selection import STRATEGIES

SIZE = 90
every_strategy = pytest.mark.parametrize("strategy", STRATEGIES)


def evidence(seed=0):
    rng = np.random.default_rng(seed)
    return {
        "embeddings": rng.normal(size=(SIZE, 8)),
        "probabilities": softmax(2 * rng.normal(size=(SIZE, 5))),
        "variances": rng.random((SIZE, 5)),
    }


def identical(value):
    certain = np.eye(5)[np.zeros(SIZE, int)]
    return {
        "embeddings": np.full((SIZE, 8), value),
        "probabilities": certain if value == 0 else np.full((SIZE, 5), 0.2),
        "variances": np.full(SIZE, value),
    }


@every_strategy
@pytest.mark.parametrize("arrays", [evidence(), identical(0.0), identical(0.3)])
def test_gives_the_budget_in_distinct_unlabelled_rows(strategy, arrays):
    rng = np.random.default_rng(0)
    for count, budget in [(0, 1), (0, SIZE), (7, 0), (7, 70), (80, 10)]:
        labelled = rng.choice(SIZE, count, replace=False)
        before = {name: array.copy() for name, array in arrays.items()}
        picks = al_jax.select(budget=budget, strategy=strategy, labelled=labelled, **arrays)
        assert len(picks) == len(set(picks) & (set(range(SIZE)) - set(labelled))) == budget
        again = al_jax.select(budget=budget, strategy=strategy, labelled=labelled, **arrays)
        np.testing.assert_array_equal(picks, again)
        np.testing.assert_equal(arrays, before)


@every_strategy
def test_row_order_does_not_decide_ties(strategy):
    picks = [
        al_jax.select(budget=5, strategy=strategy, seed=s, **identical(0.0)) for s in range(40)
    ]
    assert 0.35 < np.mean(np.array(picks) < SIZE / 2) < 0.65


@every_strategy
def test_reads_only_what_it_needs_and_names_what_is_missing(strategy):
    needs, reads = STRATEGIES[strategy].needs, STRATEGIES[strategy].reads
    needed = {"embeddings": None if needs else np.zeros(SIZE)} | {n: evidence()[n] for n in reads}
    np.testing.assert_array_equal(
        al_jax.select(budget=9, strategy=strategy, **needed),
        al_jax.select(budget=9, strategy=strategy, **evidence()),
    )
    for name in needs:
        with pytest.raises(ValueError, match=f"needs {name}"):
            al_jax.select(budget=9, strategy=strategy, **evidence() | {name: None})


def test_rankings_follow_their_scores():
    arrays = evidence()
    p = np.sort(arrays["probabilities"])
    for strategy, lowest_first in {
        "entropy": (p * np.log(p)).sum(axis=1),
        "margin": p[:, -1] - p[:, -2],
        "logit_margin": np.log(p[:, -1]) - np.log(p[:, -2]),
        "consistency": -arrays["variances"].sum(axis=1),
    }.items():
        picks = al_jax.select(budget=12, strategy=strategy, **arrays)
        np.testing.assert_array_equal(picks, lowest_first.argsort()[:12], err_msg=strategy)


@pytest.mark.parametrize("temperature", [0, 0.5])
def test_badge_and_equation_4_sample_their_explicit_embeddings(temperature):
    arrays, common = evidence(), {"budget": 30, "labelled": [3], "temperature": temperature}
    v, p = arrays["embeddings"], arrays["probabilities"]
    gradients = ((p - np.eye(5)[p.argmax(axis=1)])[:, :, None] * v[:, None]).reshape(SIZE, -1)
    scaled = arrays["variances"].sum(axis=1, keepdims=True) * v
    for strategy, explicit in [("badge", gradients), ("consistency_embedding", scaled)]:
        picks = al_jax.select(strategy=strategy, **arrays, **common)
        np.testing.assert_array_equal(picks, al_jax.select(explicit, **common))
        assert picks[0] == np.linalg.norm(explicit, axis=1).argmax()


def test_coreset_starts_from_the_labelled_points():
    line = np.array([[0.0], [1], [5], [9], [10]])
    assert list(al_jax.select(line, 1, "coreset", labelled=[0, 4])) == [2]


def test_a_users_strategy_plugs_in():
    assert list(al_jax.select([[1.0], [3], [-2]], 2, "plugins:longest")) == [1, 2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"budget": SIZE + 1}, "from 0 to the 90 unlabelled"),
        ({"budget": 2.5}, "budget must be"),
        ({"labelled": [SIZE]}, "row indices"),
        ({"labelled": np.ones(SIZE - 1, bool)}, "As a mask"),
        ({"temperature": -1}, "temperature"),
        ({"embeddings": np.full((SIZE, 2), np.nan)}, "NaN"),
        ({"embeddings": np.zeros((3, 2))}, "one row per image"),
        ({"embeddings": np.zeros(SIZE)}, "a row of values"),
        ({"strategy": "margin", "probabilities": np.ones((SIZE, 3))}, "sum to 1"),
        ({"strategy": "kmeans"}, r"Did you mean 'kmeans\+\+'"),
        ({"strategy": "plugins:repeats"}, "distinct, unlabelled"),
        ({"strategy": "plugins:unmarked"}, "Mark plugins:unmarked"),
        ({"strategy": "plugins:absent"}, "Cannot load"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        al_jax.select(**{"budget": 5} | evidence() | arguments)


@pytest.mark.parametrize("kind", [bool, int, float])
def test_a_mask_of_the_labelled_rows_is_read_as_one(kind):
    mask = np.arange(SIZE) % 3 > 0
    picks = al_jax.select(evidence()["embeddings"], 30, labelled=mask.astype(kind))
    assert not mask[picks].any()


def test_one_wild_row_does_not_hide_the_distances_between_the_others():
    line = np.float32([[0], [1], [2], [3], [10], [1e25]])
    assert list(al_jax.select(line, 2, "coreset", labelled=[0])) == [5, 4]
