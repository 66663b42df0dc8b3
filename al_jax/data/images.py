"""A set of images without their labels."""

import dataclasses
import hashlib

import numpy as np


@dataclasses.dataclass(frozen=True)
class Images:
    """Some rows of a uint8 array [N, H, W, C], which is read only when indexed."""

    array: np.ndarray
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: np.ndarray | slice) -> np.ndarray:
        return np.asarray(self.array[self.rows[index]])

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self.array.shape[1:])


def fingerprint(*arrays: np.ndarray) -> str:
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:20]
