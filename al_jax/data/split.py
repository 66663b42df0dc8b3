"""Which rows of labelled data make the pool, and which the test set."""

import logging
from typing import Protocol

import numpy as np

from al_jax.config import Data
from al_jax.data.layout import means_no_label
from al_jax.errors import UserError

log = logging.getLogger(__name__)
# A run keeps the version that it started with. In version 1 each kind of learner drew a split of
# its own, validation images were left out, and a folder such as `no_label` was a class.
VERSION = 2


class Listing(Protocol):
    """Each array has one entry for each image."""

    @property
    def ids(self) -> np.ndarray: ...

    @property
    def labels(self) -> np.ndarray: ...

    @property
    def is_test(self) -> np.ndarray: ...

    @property
    def tests_on_validation(self) -> bool: ...


def usable_rows(settings: Data, listing: Listing, version: int = VERSION) -> np.ndarray:
    """Those that have a label, of a class that is not excluded."""
    excluded = ["", *(str(name).lower() for name in settings.exclude_classes)]
    unwanted = [
        label
        for label in np.unique(listing.labels)
        if str(label).lower() in excluded or (version > 1 and means_no_label(str(label)))
    ]
    is_usable = ~np.isin(listing.labels, unwanted)
    if version == 1 and listing.tests_on_validation:
        is_usable &= ~listing.is_test
    return np.flatnonzero(is_usable)


def is_ours_to_draw(settings: Data, listing: Listing, version: int) -> bool:
    return settings.resplit or not listing.is_test[usable_rows(settings, listing, version)].any()


def parts(
    settings: Data, listing: Listing, keys: np.ndarray, version: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the pool and of the test set. Rows with equal `keys` are one image."""
    source, seed = settings.source, settings.split_seed
    rows = usable_rows(settings, listing, version)
    if left_out := len(listing.labels) - len(rows):
        log.info("Left out %d image(s) that have no label, or one that is excluded.", left_out)
    classes, labels = np.unique(listing.labels[rows], return_inverse=True)
    if len(classes) < 2:
        raise UserError(f"{source} must have two or more classes, but has {len(classes)}.")
    is_test = listing.is_test[rows]
    if is_ours_to_draw(settings, listing, version):
        is_test = held_out(keys[rows], labels, settings.test_fraction, seed)
    for label in np.setdiff1d(labels[is_test], labels[~is_test]):
        log.warning("The class %r has test images, but none in the pool.", str(classes[label]))
    if not is_test.any():
        raise UserError(f"{source} has too few distinct images to hold any out for testing.")
    pool = subset(np.flatnonzero(~is_test), settings.pool_size, seed)
    test = subset(np.flatnonzero(is_test), settings.test_size, seed)
    return rows[pool], rows[test]


def held_out(
    pixel_hashes: np.ndarray, labels: np.ndarray, fraction: float, seed: int
) -> np.ndarray:
    """A mask over `fraction` of each class, rounded up. Identical images fall on one side."""
    _, first, group = np.unique(pixel_hashes, return_index=True, return_inverse=True)
    order = np.random.default_rng(seed).permutation(len(first))
    order = order[np.argsort(labels[first][order], kind="stable")]
    _, starts, sizes = np.unique(labels[first][order], return_index=True, return_counts=True)
    is_test = np.zeros(len(first), bool)
    for start, size in zip(starts, sizes, strict=True):
        kept = max(1, int(size * (1 - fraction) + 1e-9))
        is_test[order[start + kept : start + size]] = True
    return is_test[group]


def subset(rows: np.ndarray, size: int | None, seed: int) -> np.ndarray:
    """At most `size` of `rows`, drawn without a look at their labels, in their own order."""
    return np.sort(np.random.default_rng(seed).permutation(rows)[:size])
