"""A set of images without their labels."""

import dataclasses

import numpy as np

# Fields of a record: the encoder's embedding, SigLIP's, and the user's own.
EMBEDDING, TEXT, OWN = "embedding", "text", "own"


@dataclasses.dataclass(frozen=True)
class Images:
    """Some rows of an array, read only when indexed.

    It holds uint8 images [N, H, W, C], embeddings [N, D], or records [N] with an embedding and
    further views as their fields.
    """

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
        return self.array.ndim <= 2

    @property
    def fields(self) -> tuple[str, ...]:
        return self.array.dtype.names or (EMBEDDING,)

    def field(self, name: str) -> "Images":
        return Images(self.array[name], self.rows) if self.array.dtype.names else self

    def with_fields(self, **added: np.ndarray) -> "Images":
        """Records with these fields too, each of which has a row for each image."""
        return Images.of(as_records({name: self.field(name)[:] for name in self.fields} | added))

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self.array.shape[1:])


def as_records(columns: dict[str, np.ndarray]) -> np.ndarray:
    layout = [(name, column.dtype, column.shape[1:]) for name, column in columns.items()]
    records = np.empty(len(columns[EMBEDDING]), layout)
    for name, column in columns.items():
        records[name] = column
    return records
