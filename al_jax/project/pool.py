"""The distinct images of a project, and what the answers say about each."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from al_jax.data.decoded import Decoded
from al_jax.data.images import TEXT, Images
from al_jax.project import audit
from al_jax.project.classes import SKIP
from al_jax.project.state import Labels


class PoolLabels(NamedTuple):
    """By pool row. A row is in at most one of the first three."""

    train: dict[int, str]  # The labels that the model learns from.
    skipped: list[int]
    audit: dict[int, str]  # Blank while a row is set apart but unanswered.
    asked: list[int]
    named: tuple[str, ...] = ()  # Classes that the model knows by name, with or without a label.

    @property
    def classes(self) -> list[str]:
        return sorted({*self.train.values(), *self.named})

    def numbered(self) -> dict[int, int]:
        """As `train`, with each class as its index in `classes`."""
        numbers = {name: number for number, name in enumerate(self.classes)}
        return {row: numbers[label] for row, label in self.train.items()}

    @property
    def audited(self) -> int:
        return sum(map(bool, self.audit.values()))

    @property
    def awaiting_audit(self) -> int:
        """How many are reserved for the audit, and have no answer."""
        return len(self.audit) - self.audited

    @property
    def unavailable(self) -> list[int]:
        """The rows that no query may ask for."""
        return [*self.train, *self.skipped, *self.audit]


@dataclasses.dataclass(frozen=True)
class Pool:
    """Rows are in the order of their pixel hashes, so names and folders have no say."""

    files: Decoded
    file_of_row: np.ndarray  # The first, among exact duplicates.
    row_of_file: np.ndarray
    images: list[str]  # The name that labels know each row by.
    # The same, or for an edited image that of its first version, whose place in the audit it has.
    originals: list[str]
    reads_names: bool  # Whether its inputs have the view that can be compared with class names.

    @classmethod
    def of(cls, files: Decoded, labels: Labels) -> "Pool":
        _, first, row_of_file = np.unique(
            files.pixel_hashes, return_index=True, return_inverse=True
        )
        images = [labels.image(file_hash) for file_hash in files.file_hashes[first].tolist()]
        edited = {image: labels.earlier_versions(image)[-1] for image in labels.edited_from}
        originals = [edited.get(each, each) for each in images]
        return cls(files, first, row_of_file, images, originals, TEXT in files.images.fields)

    def __len__(self) -> int:
        return len(self.file_of_row)

    @functools.cached_property
    def inputs(self) -> Images:
        """What a learner takes: pixels or embeddings."""
        return self.files.images.take(self.file_of_row)

    @functools.cached_property
    def pixel_hashes(self) -> np.ndarray:
        return self.files.pixel_hashes[self.file_of_row]

    @functools.cached_property
    def ids(self) -> list[str]:
        return self.files.ids[self.file_of_row].astype(str).tolist()

    @functools.cached_property
    def file_hashes(self) -> list[str]:
        return self.files.file_hashes[self.file_of_row].tolist()

    @functools.cached_property
    def row_of_image(self) -> dict[str, int]:
        return {image: row for row, image in enumerate(self.images)}

    def labelled_by(self, labels: Labels) -> PoolLabels:
        row_of = self.row_of_image
        answers = {row_of[i]: answer.label for i, answer in labels.answers.items() if i in row_of}
        measuring = {row_of[i]: answers.get(row_of[i], "") for i in labels.audit if i in row_of}
        teaching = sorted(answers.keys() - measuring.keys())
        return PoolLabels(
            {row: answers[row] for row in teaching if answers[row] != SKIP},
            [row for row in teaching if answers[row] == SKIP],
            measuring,
            [row_of[image] for image in labels.asked if image in row_of],
            tuple(labels.named) if self.reads_names else (),
        )

    def audit_order(self, pool_labels: PoolLabels) -> list[int]:
        """The rows that the audit speaks for, in the order in which it draws them."""
        chosen = {
            *pool_labels.train,
            *pool_labels.skipped,
            *pool_labels.asked,
        } - pool_labels.audit.keys()
        return [row for row in self._random_order if row not in chosen]

    def next_in_audit(self, pool_labels: PoolLabels) -> Iterator[int]:
        return (row for row in self.audit_order(pool_labels) if not pool_labels.audit.get(row))

    @functools.cached_property
    def _random_order(self) -> list[int]:
        return audit.order(self.originals).tolist()
