"""What every kind of `--data` gives: images that have not been decoded yet, or embeddings."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

import numpy as np

# A file, the bytes of one, pixels [H, W] or [H, W, C], or an embedding [D].
Raw = Path | bytes | np.ndarray


@dataclasses.dataclass(frozen=True)
class Source:
    ids: np.ndarray
    labels: np.ndarray  # Class names, or integers that serve as names. Blank if not asked for.
    is_test: np.ndarray
    read: Callable[[int], Raw]  # Called from several threads.
    is_embedded: bool = False
    folder: Path | None = None  # If the ids are the paths of files below it.
    tests_on_validation: bool = False  # The data has no test part, and its validation part serves.
    unused: tuple[str, ...] = ()  # Its folders or arrays that play no part.
    views: np.ndarray | None = None  # Records [N] of what `embed` keeps beside the embeddings.


def concatenate(train: Source, test: Source) -> Source:
    def read(row: int) -> Raw:
        return train.read(row) if row < len(train.ids) else test.read(row - len(train.ids))

    has_views = train.views is not None and test.views is not None
    return Source(
        np.concatenate([train.ids, test.ids]),
        np.concatenate([train.labels, test.labels]),
        np.concatenate([train.is_test, test.is_test]),
        read,
        train.is_embedded,
        views=np.concatenate([train.views, test.views]) if has_views else None,
    )
