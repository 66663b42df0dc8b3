"""What the page asks and answers. Nothing here waits for the model."""

import collections
import itertools
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from al_jax.errors import UserError
from al_jax.labelling.worker import AHEAD, Lesson
from al_jax.labels import classes
from al_jax.labels.classes import SKIP
from al_jax.labels.state import PAGE, RENAME, UNDO, Answer, Labels
from al_jax.project.pool import Pool, Standing
from al_jax.project.project import Project
from al_jax.vectors import most_similar

NEIGHBOURS = 8
# For this long, a tab's images and its undo are kept from the others.
HELD_SECONDS = 120


class Overtaken(UserError):
    """Another tab or a command answered first."""

    def __init__(self, label: str) -> None:
        super().__init__(f"This was answered “{label}” elsewhere. Answer again to replace that.")
        self.label = label


class Wish(NamedTuple):
    """Which images a tab asks for. With none of these, it gets the model's choice."""

    audit: bool = False
    like: str | None = None  # An id.
    more: str | None = None  # A class.


class Desk:
    def __init__(self, project: Project) -> None:
        self.project, self.store = project, project.store
        self.item_of_id = project.items.rows_by_id()
        self._held: dict[str, tuple[float, list[int]]] = {}
        self._last_heard: dict[str, float] = {}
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

    def state(self, tab: str) -> dict[str, Any]:
        self._last_heard[tab] = time.monotonic()
        labels = self.store.labels()
        standing = self.pool.standing(labels) if self.pool else None
        counts = collections.Counter(standing.taught.values() if standing else ())
        return {
            "data": Path(self.project.items.name).name,
            "version": labels.version,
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
            "undo": self._next_undo(tab, labels),
        }

    def upcoming(self, tab: str, wish: Wish) -> dict[str, Any]:
        """The next few `cards` for a tab and, for when there are none, what is `finished`."""
        pool, labels, now = self.ready()[0], self.store.labels(), time.monotonic()
        standing = pool.standing(labels)
        free = dict.fromkeys(itertools.islice(self._in_order(wish, labels, standing), 20 * AHEAD))
        held = {
            row
            for other, (since, rows) in list(self._held.items())
            if other != tab and now - since < HELD_SECONDS
            for row in rows
        }
        # The audit must go in order, since a gap in it widens the interval.
        rows = sorted(free, key=lambda row: row in held and not wish.audit)[:AHEAD]
        self._held[tab] = now, rows
        cards = [self.card(row, labels, wish.audit) for row in rows]
        return {"cards": cards, "finished": _finished(wish, standing, len(pool))}

    def card(self, row: int, labels: Labels, audit: bool = False) -> dict[str, Any]:
        pool, _, lesson = self.ready()
        answer = labels.answers.get(image := pool.images[row])
        audit = audit or image in labels.reserved or bool(answer and answer.audit)
        card = {"id": pool.ids[row], "label": answer.label if answer else "", "audit": audit}
        if not audit and lesson.guesses is not None and lesson.confidences is not None:
            guess = labels.current_name(lesson.classes[lesson.guesses[row]])
            if guess in labels.slots:
                card |= {"guess": guess, "confidence": float(lesson.confidences[row])}
        return card

    def neighbours(self, id: str) -> list[dict[str, Any]]:
        looks, row, labels = self.ready()[1], self._row(id), self.store.labels()
        return [
            self.card(near, labels) for near in most_similar(looks @ looks[row], NEIGHBOURS, [row])
        ]

    def answer(self, tab: str, id: str, typed: str, seen: str, audit: bool, is_new: bool) -> dict:
        """Stores an answer in place of the label that the page had `seen`.

        Unless the class `is_new`, a name that has been changed since means the renamed class.
        """
        pool, row, label = self.ready()[0], self._row(id), classes.tidy(typed)
        if not label:
            raise UserError("A class needs a name.")
        with self.store.transaction() as labels:
            label = label if is_new else labels.current_name(label)
            before = labels.label(pool.contents[row])
            if before and before != labels.current_name(seen):
                if not classes.same(before, label):
                    raise Overtaken(before)
                return {"action": None, "label": before}  # Such as a save that was sent again.
            # An image that has taught the model can no longer measure it.
            answer = Answer(pool.contents[row], id, label, audit and not before)
            return {"action": self.store.add([answer], PAGE, tab), "label": label}

    def rename(self, tab: str, old: str, typed: str) -> int:
        """Naming another class merges the two."""
        if (new := classes.tidy(typed)) in ("", SKIP):
            raise UserError(f"“{typed}” cannot be the name of a class.")
        with self.store.transaction() as labels:
            if old not in labels.classes:
                raise UserError(f"There is no class “{old}”.")
            renamed = [a._replace(label=new) for a in labels.answers.values() if a.label == old]
            return self.store.add(renamed, RENAME, tab)

    def undo(self, number: int) -> dict[str, Any] | None:
        """Undoes an action, unless that is done already. Returns the card of any one image."""
        with self.store.transaction() as labels:
            if number not in labels.undoable:
                return None
            if not (reversal := labels.reversal(number)):
                raise UserError("That answer has been changed since, so it was not undone.")
            self.store.add(reversal, UNDO, undoes=number)
        action = labels.undoable[number].action
        row = self.ready()[0].row_of_image.get(labels.image(action.answers[0].content))
        if action.origin != PAGE or row is None:
            return None
        return self.card(row, self.store.labels(), action.answers[0].audit)

    def _next_undo(self, tab: str, labels: Labels) -> dict[str, Any] | None:
        """The last action that can still be undone, unless it is that of another open tab."""
        now = time.monotonic()
        others = {t for t, heard in list(self._last_heard.items()) if now - heard < HELD_SECONDS}
        for number, (action, before) in reversed(labels.undoable.items()):
            if (action.tab == tab or action.tab not in others) and labels.reversal(number):
                answer = action.answers[0]
                if action.origin == RENAME and before[0]:
                    text = f"the change of “{before[0].label}” to “{answer.label}”"
                elif answer.label == SKIP:
                    text = f"the skip of {answer.id}"
                else:
                    text = f"“{answer.label}” for {answer.id}"
                return {"action": number, "text": text}
        return None

    def _in_order(self, wish: Wish, labels: Labels, standing: Standing) -> Iterator[int]:
        pool, looks, lesson = self.ready()
        if wish.audit:
            return pool.next_in_audit(standing)
        taken = set(standing.taken)
        if wish.like is not None:
            taken.add(example := self._row(wish.like))
            return iter(most_similar(looks @ looks[example], 10 * AHEAD, list(taken)))
        if wish.more is not None:
            queue = lesson.likeliest.get(labels.current_name(wish.more), [])
        else:
            queue = lesson.queue
        # Rows are in no particular order, so a queue that runs dry goes on at random.
        return (row for row in itertools.chain(queue, range(len(pool))) if row not in taken)

    def _row(self, id: str) -> int:
        content = self.project.items.contents[self.item_of_id[id]] if id in self.item_of_id else ""
        if (row := self.ready()[0].row_of_image.get(self.store.labels().image(content))) is None:
            raise UserError(f"There is no image “{id}”.")
        return row


def _finished(wish: Wish, standing: Standing, images: int) -> str:
    """Why no image is left for a wish, and what to do next."""
    if wish.audit and len(standing.taken) < images:
        return "No more images can be audited. Press Esc to label the rest."
    if len(standing.taken) < images:
        return "No other image is left. Press Esc to label this one."
    if standing.awaited and not wish.audit:
        return f"Only {standing.awaited} image(s) of the audit are left. Press ↑ to answer them."
    return "Every image has an answer. Check them in Review, or download them in Progress."
