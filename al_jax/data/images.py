"""A set of images without their labels."""

import dataclasses

import numpy as np


@dataclasses.dataclass(frozen=True)
class Images:
    """Some rows of uint8 images [N, H, W, C] or of embeddings [N, D], read only when indexed."""

    array: np.ndarray
    rows: np.ndarray

    @classmethod
    def of(cls, array: np.ndarray) -> "Images":
        return cls(array, np.arange(len(array)))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: np.ndarray | slice) -> np.ndarray:
        return np.asarray(self.array[self.rows[index]])

    def take(self, index: np.ndarray) -> "Images":
        return Images(self.array, self.rows[index])

    @property
    def are_embeddings(self) -> bool:
        return self.array.ndim == 2

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self.array.shape[1:])
