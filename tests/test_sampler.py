import collections
import itertools

import jax
import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

from al_jax.selection import sampler
from al_jax.selection.sampler import sample_diverse


def sample(points, budget, temperature, seed=0, centres=(), excluded=()):
    factors = [np.float32(x) for x in (points if isinstance(points, list) else [points])]
    mask = np.isin(np.arange(len(factors[0])), excluded)
    return sample_diverse(factors, budget, mask, temperature, np.random.default_rng(seed), centres)


def exact_law(points, budget, temperature, allowed):
    """The probability of every ordered sequence of picks, straight from Eqs. 1–2."""
    distances, law = cdist(points, points), {}
    for picks in itertools.permutations(allowed, budget):
        law[picks] = 1 / len(allowed)
        for n in range(1, budget):
            weights = distances[:, picks[:n]].min(axis=1) ** (1 / temperature)
            law[picks] *= weights[picks[n]] / weights[allowed].sum()
    return law


@pytest.mark.parametrize("temperature", [0.25, 0.5, 2.0])
def test_joint_distribution_is_equation_2(temperature):
    points = np.array([[0, 0], [0.4, 0], [1, 1], [1.5, 0.7], [9, 9], [-1, 1.2]])
    law, draws = exact_law(points, 4, temperature, [0, 1, 2, 3, 5]), 4000
    seen = collections.Counter(
        tuple(sample(points, 4, temperature, seed, excluded=[4])) for seed in range(draws)
    )
    assert seen.keys() <= law.keys()
    expected = np.array(list(law.values())) * draws
    observed = np.array([seen[picks] for picks in law])
    rare = expected < 5
    pooled = [np.append(x[~rare], x[rare].sum() + 1e-9) for x in (observed, expected)]
    assert stats.chisquare(*pooled).pvalue > 1e-3


def test_the_law_holds_while_the_pools_distances_lag(monkeypatch):
    """In so large a pool the second pick comes from a later batch, with no update between."""
    monkeypatch.setattr(sampler, "PROPOSALS", 1)
    jax.clear_caches()
    points = np.array([[0.0], [1], [1.5], [3], *[[0]] * 996])
    law = exact_law(points[:4], 3, 0.5, [0, 1, 2, 3])
    law = {picks[1:]: 4 * chance for picks, chance in law.items() if picks[0] == 0}
    seen = collections.Counter(tuple(sample(points, 2, 0.5, s, centres=[0])) for s in range(1500))
    jax.clear_caches()
    assert (
        stats.chisquare([seen[picks] for picks in law], np.array([*law.values()]) * 1500).pvalue
        > 1e-3
    )


@pytest.mark.parametrize("seed", range(4))
def test_zero_temperature_is_greedy_k_center(seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(1500, 6))
    centres = list(rng.choice(1500, 70, replace=False))
    picks = sample(points, 150, 0, centres=centres)
    for pick in picks:
        nearest = cdist(points, points[centres]).min(axis=1)
        assert nearest[pick] == pytest.approx(nearest.max(), rel=1e-4)
        centres.append(pick)


def test_a_tiny_temperature_is_farthest_first():
    points = np.random.default_rng(0).normal(size=(200, 3))
    greedy = sample(points, 20, 0, centres=[0])
    np.testing.assert_array_equal(sample(points, 20, 1e-30, centres=[0]), greedy)


@pytest.mark.parametrize("temperature", [0, 0.5, 50, np.inf])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-25, 0), (1e25, 0), (1, 1e4)])
def test_copies_wait_until_every_distinct_point_is_picked(temperature, scale, offset):
    distinct = np.random.default_rng(0).normal(size=(20, 64)) * scale + offset
    picks = sample(np.tile(distinct, (10, 1)), 200, temperature)
    assert sorted(picks[:20] % 20) == list(range(20))
    assert sorted(picks) == list(range(200))


@pytest.mark.parametrize("temperature", [0, 0.5])
def test_factors_act_as_their_outer_product(temperature):
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=(300, 4)), rng.normal(size=(300, 7))
    explicit = (left[:, :, None] * right[:, None]).reshape(300, -1)
    np.testing.assert_array_equal(
        sample([left, right], 40, temperature), sample(explicit, 40, temperature)
    )
