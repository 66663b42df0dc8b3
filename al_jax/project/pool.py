"""The distinct images of a project, and what the answers say about each."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from al_jax.data.decoded import Decoded
from al_jax.data.images import Images
from al_jax.labels import audit
from al_jax.labels.classes import SKIP
from al_jax.labels.store import Labels


class Standing(NamedTuple):
    """By pool row. A row is in at most one of the first three."""

    taught: dict[int, str]
    skipped: list[int]
    audit: dict[int, str]  # Blank while a row is set apart but unanswered.
    asked: list[int]

    @property
    def classes(self) -> list[str]:
        return sorted(set(self.taught.values()))

    @property
    def audited(self) -> int:
        return sum(map(bool, self.audit.values()))

    @property
    def taken(self) -> list[int]:
        """The rows that no query may ask for."""
        return [*self.taught, *self.skipped, *self.audit]


@dataclasses.dataclass(frozen=True)
class Pool:
    """Rows are in the order of their pixels' digests, so names and folders have no say."""

    files: Decoded
    file_of_row: np.ndarray  # The first, among exact duplicates.
    row_of_file: np.ndarray

    @classmethod
    def of(cls, files: Decoded) -> "Pool":
        return cls(files, *np.unique(files.digests, return_index=True, return_inverse=True)[1:])

    def __len__(self) -> int:
        return len(self.file_of_row)

    @functools.cached_property
    def images(self) -> Images:
        return self.files.images.take(self.file_of_row)

    @functools.cached_property
    def digests(self) -> np.ndarray:
        return self.files.digests[self.file_of_row]

    @functools.cached_property
    def ids(self) -> list[str]:
        return self.files.ids[self.file_of_row].astype(str).tolist()

    @functools.cached_property
    def contents(self) -> list[str]:
        return self.files.contents[self.file_of_row].tolist()

    @functools.cached_property
    def row_of_content(self) -> dict[str, int]:
        return dict(zip(self.files.contents.tolist(), self.row_of_file.tolist(), strict=True))

    def standing(self, labels: Labels) -> Standing:
        row_of = self.row_of_content
        answers = {row_of[c]: answer.label for c, answer in labels.answers.items() if c in row_of}
        measuring = {row_of[c]: answers.get(row_of[c], "") for c in labels.audit if c in row_of}
        teaching = sorted(answers.keys() - measuring.keys())
        return Standing(
            {row: answers[row] for row in teaching if answers[row] != SKIP},
            [row for row in teaching if answers[row] == SKIP],
            measuring,
            [row_of[content] for content in labels.asked if content in row_of],
        )

    def audit_order(self, standing: Standing) -> list[int]:
        """The rows that the audit speaks for, in the order in which it draws them."""
        chosen = {*standing.taught, *standing.skipped, *standing.asked} - standing.audit.keys()
        return [row for row in self._random_order if row not in chosen]

    def next_in_audit(self, standing: Standing) -> Iterator[int]:
        return (row for row in self.audit_order(standing) if not standing.audit.get(row))

    @functools.cached_property
    def _random_order(self) -> list[int]:
        return audit.order(self.contents).tolist()
