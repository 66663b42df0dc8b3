"""The 1,797 handwritten 8×8 digits that ship with scikit-learn."""

from pathlib import Path

import numpy as np

from al_jax.data.source import Source


def signature(name: str) -> str:
    return name


def open_source(name: str, scratch: Path) -> Source:
    from sklearn.datasets import load_digits

    digits = load_digits()
    count = len(digits.images)
    return Source(np.arange(count), digits.target, np.zeros(count, bool), digits.images.__getitem__)
