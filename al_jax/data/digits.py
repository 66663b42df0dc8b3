"""The 1,797 handwritten 8×8 digits that ship with scikit-learn."""

import numpy as np

from al_jax.data.source import Source


def signature(name: str) -> str:
    return name


def open_source(name: str, labelled: bool) -> Source:
    from sklearn.datasets import load_digits

    digits = load_digits()
    count = len(digits.images)
    return Source(np.arange(count), digits.target, np.zeros(count, bool), digits.images.__getitem__)
