"""Pools and test sets from the files that `al_jax embed` writes for the sets of benchmarks.sets."""

import functools
from typing import NamedTuple

import numpy as np

TEST_SHARE = 0.25
# The largest class of a long-tailed pool is this many times the smallest.
IMBALANCE = 50


class Split(NamedTuple):
    columns: dict[str, np.ndarray]  # "embedding" and any further views, for every image.
    labels: np.ndarray
    classes: list[str]
    pool_rows: np.ndarray
    test_rows: np.ndarray

    @property
    def pool(self) -> np.ndarray:
        return self.columns["embedding"][self.pool_rows]

    @property
    def test(self) -> np.ndarray:
        return self.columns["embedding"][self.test_rows]

    @property
    def pool_labels(self) -> np.ndarray:
        return self.labels[self.pool_rows]

    @property
    def test_labels(self) -> np.ndarray:
        return self.labels[self.test_rows]


def draw(name: str, seed: int) -> Split:
    """`name` is SET.npz, SET.npz:long_tail, or SET.npz+SIGLIP.npz for the images in both."""
    paths, _, variant = name.partition(":")
    columns, ids, names = _read(*paths.split("+"))
    classes, labels = np.unique(names, return_inverse=True)
    groups = np.array([id.rpartition("/")[2].partition("_")[0] for id in ids])
    rng, is_test = np.random.default_rng(seed), np.zeros(len(ids), bool)
    for label in range(len(classes)):
        own = rng.permutation(np.unique(groups[labels == label]))
        is_test |= np.isin(groups, own[: round(TEST_SHARE * len(own))])
    rows = rng.permutation(np.flatnonzero(~is_test))
    if variant == "long_tail":
        kept = float(IMBALANCE) ** -(rng.permutation(len(classes)) / (len(classes) - 1))
        rows = rows[rng.random(len(rows)) < kept[labels[rows]]]
    return Split(columns, labels, classes.tolist(), rows, np.flatnonzero(is_test))


@functools.lru_cache(1)
def _read(path: str, siglip: str = "") -> tuple[dict[str, np.ndarray], np.ndarray, np.ndarray]:
    with np.load(path) as file:
        ids, names = file["train_ids"], file["train_labels"]
        columns = {"embedding": file["train_embeddings"]}
        if (views := file.get("train_views")) is not None:
            columns |= {field: views[field] for field in views.dtype.names}
    if not siglip:
        return columns, ids, names
    with np.load(siglip) as file:
        ids, rows, theirs = np.intersect1d(ids, file["train_ids"], return_indices=True)
        columns = {field: values[rows] for field, values in columns.items()}
        return columns | {"text": file["train_embeddings"][theirs]}, ids, names[rows]
