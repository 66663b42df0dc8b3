"""What the page asks and answers. Nothing here waits for the model."""

import collections
import functools
import itertools
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from al_jax.errors import UserError
from al_jax.labelling.worker import AHEAD, Lesson
from al_jax.labels import classes
from al_jax.labels.classes import SKIP
from al_jax.labels.store import Answer, Labels
from al_jax.project.pool import Pool
from al_jax.project.project import Project
from al_jax.vectors import most_similar

NEIGHBOURS = 8
# For this long, the images that one tab holds are kept from the others.
HELD_SECONDS = 120


class Overtaken(UserError):
    """Another tab or a command answered first."""

    def __init__(self, label: str) -> None:
        super().__init__(f"This was answered “{label}” elsewhere. Answer again to replace that.")
        self.label = label


class Desk:
    def __init__(self, project: Project) -> None:
        self.project, self.store = project, project.store
        self.item_of_id = project.items.rows_by_id()
        self._held: dict[str, tuple[float, list[int]]] = {}
        # The worker sets these.
        self.progress: tuple[str, int, int] | None = None
        self.notices: list[str] = []
        self.error: str | None = None
        self.pool: Pool | None = None
        self.looks: np.ndarray | None = None
        self.lesson: Lesson | None = None
        self.places: np.ndarray | None = None

    def listen(self, pipe: Connection) -> None:
        try:
            while True:
                name, value = pipe.recv()
                setattr(self, name, value)
                if name == "lesson":
                    self.progress = None
        except (EOFError, OSError):
            self.error = self.error or "Learning has stopped. Your labels are safe."

    def ready(self) -> tuple[Pool, np.ndarray, Lesson]:
        if self.pool is None or self.looks is None or self.lesson is None:
            raise UserError("The images are still being prepared.")
        return self.pool, self.looks, self.lesson

    def state(self) -> dict[str, Any]:
        labels = self.store.labels()
        standing = self.pool.standing(labels) if self.pool else None
        counts = collections.Counter(standing.taught.values() if standing else ())
        return {
            "data": self.project.items.name,
            "ready": self.lesson is not None,
            "learning": self.lesson is None or self.lesson.version != labels.version,
            "mapped": self.places is not None,
            "progress": self.progress,
            "error": self.error,
            "notices": self.notices,
            "images": len(self.pool or ()),
            "labelled": counts.total(),
            "audited": standing.audited if standing else 0,
            "classes": [
                {"name": name, "slot": slot, "count": counts[name]}
                for slot, name in enumerate(labels.slots)
                if name is not None
            ],
        }

    def upcoming(self, tab: str, audit: bool, like: str | None) -> list[dict[str, Any]]:
        """The next few images for a tab: the model's choice, the audit's, or an image's like."""
        pool, looks, lesson = self.ready()
        labels, now = self.store.labels(), time.monotonic()
        standing, taken = pool.standing(labels), set()
        order: Iterator[int]
        if audit:
            order = pool.next_in_audit(standing)
        elif like is not None:
            taken = {*standing.taken, (example := self._row(like))}
            order = iter(most_similar(looks @ looks[example], 10 * AHEAD, list(taken)))
        else:
            # Rows are in no particular order, so a queue that runs dry goes on at random.
            taken = set(standing.taken)
            order = itertools.chain(lesson.queue, range(len(pool)))
        free = list(
            dict.fromkeys(itertools.islice((r for r in order if r not in taken), 20 * AHEAD))
        )
        held = {
            row
            for other, (since, rows) in list(self._held.items())
            if other != tab and now - since < HELD_SECONDS
            for row in rows
        }
        # The audit must go in order, since a gap in it widens the interval.
        rows = sorted(free, key=lambda row: row in held and not audit)[:AHEAD]
        self._held[tab] = now, rows
        return [self.card(row, labels, audit) for row in rows]

    def card(self, row: int, labels: Labels, audit: bool = False) -> dict[str, Any]:
        pool, _, lesson = self.ready()
        answer = self._answer_of(row, labels)
        audit = audit or any(content in labels.audit for content in self._contents_of[row])
        card = {"id": pool.ids[row], "label": answer.label if answer else "", "audit": audit}
        if not audit and lesson.guesses is not None and lesson.confidences is not None:
            guess = lesson.classes[lesson.guesses[row]]
            if guess in labels.slots:
                card |= {"guess": guess, "confidence": float(lesson.confidences[row])}
        return card

    def neighbours(self, id: str) -> list[dict[str, Any]]:
        looks, row, labels = self.ready()[1], self._row(id), self.store.labels()
        return [
            self.card(near, labels) for near in most_similar(looks @ looks[row], NEIGHBOURS, [row])
        ]

    def answer(self, id: str, typed: str, seen: str, audit: bool) -> int:
        """Stores an answer in place of the label that the page had `seen`; returns its action."""
        pool, row, label = self.ready()[0], self._row(id), classes.tidy(typed)
        if not label:
            raise UserError("A class needs a name.")
        with self.store.transaction() as labels:
            before = self._answer_of(row, labels)
            if before and before.label != seen and not classes.same(before.label, label):
                raise Overtaken(before.label)
            content = before.content if before else pool.contents[row]
            # An image that has taught the model can no longer measure it.
            return self.store.add([Answer(content, id, label, audit and not before)], "page")

    def rename(self, old: str, typed: str) -> int:
        """Naming another class merges the two."""
        if (new := classes.tidy(typed)) in ("", SKIP):
            raise UserError(f"“{typed}” cannot be the name of a class.")
        with self.store.transaction() as labels:
            if old not in labels.classes:
                raise UserError(f"There is no class “{old}”.")
            renamed = [a._replace(label=new) for a in labels.answers.values() if a.label == old]
            return self.store.add(renamed, "rename")

    def undo(self, action: int) -> None:
        with self.store.transaction():
            if not (reversal := self.store.reversal(action)):
                raise UserError("That answer has been changed since, so it was not undone.")
            self.store.add(reversal, "undo")

    @functools.cached_property
    def _contents_of(self) -> dict[int, list[str]]:
        """Files of different bytes may hold the same pixels."""
        contents = collections.defaultdict(list)
        for content, row in self.ready()[0].row_of_content.items():
            contents[row].append(content)
        return contents

    def _answer_of(self, row: int, labels: Labels) -> Answer | None:
        given = [content for content in self._contents_of[row] if content in labels.answers]
        if len(given) > 1:
            given = [content for content in labels.answers if content in given]
        return labels.answers[given[-1]] if given else None

    def _row(self, id: str) -> int:
        content = self.project.items.contents[self.item_of_id[id]] if id in self.item_of_id else ""
        if (row := self.ready()[0].row_of_content.get(content)) is None:
            raise UserError(f"There is no image “{id}”.")
        return row
