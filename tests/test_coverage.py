"""The coverage and cluster strategies, against their definitions."""

import numpy as np
import pytest
from helpers import softmax

import al_jax
from al_jax.selection import coverage
from al_jax.utils.vectors import nearest, unit_rows


def blobs(sizes, seed=0, spread=0.15):
    rng, labels = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    return np.eye(len(sizes), 16)[labels] + rng.normal(0, spread, (len(labels), 16)), labels


def greedy(kernel, weights, labelled, budget):
    chosen = list(labelled)
    for _ in range(budget):
        gains = np.maximum(kernel - kernel[chosen].max(axis=0, initial=0), 0) @ weights
        chosen.append(gains.argmax())
    return chosen[len(labelled) :]


def squared_distances(points):
    return np.sum((unit_rows(points)[:, None] - unit_rows(points)) ** 2, axis=-1)


@pytest.mark.parametrize("seed", range(5))
def test_herding_is_the_plain_greedy_rule(seed):
    points, labelled = blobs([90, 60, 30], seed)[0], [3, 100, 170][: seed % 2 * 3]
    distances = squared_distances(points)
    picks = al_jax.select(points, 12, "maxherding", labelled)
    assert list(picks) == greedy(np.exp(-distances), np.ones(180), labelled, 12)

    labelled = [3, 100, 170]
    probabilities = softmax(np.random.default_rng(seed).normal(size=(180, 4)))
    weights = 1 - np.diff(np.sort(probabilities)[:, -2:])[:, 0]
    weights[labelled] = 0
    width = np.sort(distances[labelled][:, labelled], axis=None)[3]
    picks = al_jax.select(points, 12, "uherding", labelled, probabilities)
    assert list(picks) == greedy(np.exp(-distances / width), weights, labelled, 12)


@pytest.mark.parametrize("seed", range(5))
def test_even_herding_is_its_documented_formula(seed):
    points, labelled = blobs([90, 60, 30], seed)[0], [3, 100, 170]
    distances = squared_distances(points)
    kernel, crowding = np.exp(-distances / 0.5), np.exp(-distances / 0.35).sum(axis=1)
    assert list(al_jax.select(points, 12, "even_herding")) == greedy(kernel, 1 / crowding, [], 12)

    probabilities = softmax(np.random.default_rng(seed).normal(size=(180, 4)))
    uncertainty = 1 - np.diff(np.sort(probabilities)[:, -2:])[:, 0]
    picks = al_jax.select(points, 12, "even_herding", labelled, probabilities)
    assert list(picks) == greedy(kernel, (0.3 + uncertainty) / np.sqrt(crowding), labelled, 12)


@pytest.mark.parametrize(
    "strategy", ["typiclust", "probcover", "maxherding", "uherding", "even_herding"]
)
@pytest.mark.parametrize("sample", [8192, 200])
def test_each_cluster_gets_a_label_before_any_gets_two(strategy, sample, monkeypatch):
    monkeypatch.setattr(coverage, "SAMPLE", sample)
    points, labels = blobs([200, 150, 120, 100], spread=0.04)
    assert sorted(labels[al_jax.select(points, 4, strategy)]) == [0, 1, 2, 3]
    assert sorted(labels[al_jax.select(points, 2, strategy, labelled=[0, 200])]) == [2, 3]


def test_typiclust_takes_the_densest_point_of_the_largest_cluster_first():
    points, labels = blobs([40, 100], spread=0.05)
    spread = np.sort(squared_distances(points)[labels == 1])[:, 1:21].mean(axis=1)
    assert al_jax.select(points, 2, "typiclust")[0] == 40 + spread.argmin()


def test_even_herding_finds_a_small_cluster_sooner():
    points, labels = blobs([1500, 15], spread=0.12)
    turns = [labels[al_jax.select(points, 30, s)].argmax() for s in ("even_herding", "maxherding")]
    assert 0 < turns[0] < turns[1]


@pytest.mark.parametrize(("size", "count"), [(1, 1), (11, 11), (300, 4), (1100, 11)])
def test_nearest_neighbours_are_exact(size, count):
    rng = np.random.default_rng(size)
    points, queries = rng.normal(size=(size, 8)).astype("f"), rng.normal(size=(300, 8)).astype("f")
    products, rows = nearest(queries, points, count)
    np.testing.assert_array_equal(rows, np.argsort(-queries @ points.T)[:, :count])
    np.testing.assert_allclose(products, np.take_along_axis(queries @ points.T, rows, 1), atol=1e-5)
