"""What every kind of `--data` gives: labelled images that have not been decoded yet."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

import numpy as np

# A file, the bytes of one, or pixels [H, W] or [H, W, C].
Raw = Path | bytes | np.ndarray


@dataclasses.dataclass(frozen=True)
class Source:
    ids: np.ndarray
    labels: np.ndarray  # Class names, or integers that serve as names.
    is_test: np.ndarray
    read: Callable[[int], Raw]  # Called from several threads.


def concatenate(train: Source, test: Source) -> Source:
    def read(row: int) -> Raw:
        return train.read(row) if row < len(train.ids) else test.read(row - len(train.ids))

    return Source(
        np.concatenate([train.ids, test.ids]),
        np.concatenate([train.labels, test.labels]),
        np.concatenate([train.is_test, test.is_test]),
        read,
    )
