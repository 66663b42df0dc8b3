"""What the open tabs are shown, from the labels and the worker's last word. It never waits."""

import collections
import itertools
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from al_jax.errors import UserError
from al_jax.project.classes import SKIP
from al_jax.project.pool import Pool, PoolLabels
from al_jax.project.project import Project
from al_jax.project.state import PAGE, RENAME, Labels
from al_jax.utils.vectors import most_similar
from al_jax.web import messages
from al_jax.web.messages import Message, ModelUpdate
from al_jax.web.questions import Questions
from al_jax.web.worker import AHEAD

NEIGHBOURS = 8
# For this long, a tab's images and its undo are kept from the others.
HELD_SECONDS = 120


class Mode(NamedTuple):
    """Which images a tab asks for. With none of these, it gets the model's choice."""

    audit: bool = False
    like: str | None = None  # An id.
    more: str | None = None  # A class.
    words: str | None = None  # Of a search that has finished.


class Ready(NamedTuple):
    """All that the worker must have sent before the page can ask its first question."""

    pool: Pool
    vectors: np.ndarray
    update: ModelUpdate


class Session:
    def __init__(self, project: Project, send: Callable[[messages.Question], None]) -> None:
        self.project, self.store = project, project.workspace.store
        self.questions = Questions(send)
        self._searches: dict[str, Future] = {}
        self.progress: messages.Progress | None = None
        self.notices: list[str] = []
        self.error: str | None = None
        self.places: np.ndarray | None = None
        self._pool: Pool | None = None
        self._vectors: np.ndarray | None = None
        self._update: ModelUpdate | None = None
        self._held: dict[str, tuple[float, list[int]]] = {}
        self._last_heard: dict[str, float] = {}

    def listen(self, pipe: Connection) -> None:
        try:
            while True:
                self.receive(pipe.recv())
        except (EOFError, OSError):
            self.error = self.error or "Learning has stopped. Your labels are safe."

    def receive(self, message: Message) -> None:
        match message:
            case messages.Progress():
                self.progress = message
            case messages.Notice(text):
                self.notices.append(text)
            case messages.Failure(text):
                self.error = text
            case messages.PoolListing(pool):
                self._pool = pool
            case messages.SimilarityVectors(vectors):
                self._vectors = vectors
            case messages.Map(places):
                self.places = places
            case messages.Reply():
                self.questions.receive(message)
            case ModelUpdate():
                self._update, self.progress = message, None

    def ready(self) -> Ready:
        if self._pool is None or self._vectors is None or self._update is None:
            raise UserError("The images are still being prepared.")
        return Ready(self._pool, self._vectors, self._update)

    def state(self, tab: str) -> dict[str, Any]:
        """What every view shows, and polls for."""
        self._last_heard[tab] = time.monotonic()
        labels = self.store.labels()
        given = self._pool.labelled_by(labels) if self._pool else PoolLabels({}, [], {}, [])
        counts = collections.Counter(given.train.values())
        return {
            "data": Path(self.project.workspace.items.name).name,
            "version": labels.version,
            "ready": self._update is not None,
            "learning": self._update is None or self._update.version != labels.version,
            "mapped": self.places is not None,
            "progress": self.progress,
            "hasWords": self.project.workspace.can_search_words,
            "hasHeat": self.project.workspace.has_heat_maps,
            "error": self.error,
            "notices": self.notices,
            "images": len(self._pool or ()),
            "labelled": counts.total(),
            "audited": given.audited,
            "classes": [
                {"name": name, "slot": slot, "count": counts[name]}
                for slot, name in enumerate(labels.slots)
                if name is not None
            ],
            "undo": self._next_undo(tab, labels),
        }

    def upcoming(self, tab: str, mode: Mode) -> dict[str, Any]:
        """The next few `cards` for a tab and, for when there are none, what is `finished`."""
        pool, labels, now = self.ready().pool, self.store.labels(), time.monotonic()
        given = pool.labelled_by(labels)
        free = dict.fromkeys(itertools.islice(self._in_order(mode, labels, given), 20 * AHEAD))
        held = {
            row
            for other, (since, rows) in list(self._held.items())
            if other != tab and now - since < HELD_SECONDS
            for row in rows
        }
        # The audit must go in order, since a gap in it widens the interval.
        rows = sorted(free, key=lambda row: row in held and not mode.audit)[:AHEAD]
        self._held[tab] = now, rows
        cards = [self.card(row, labels, mode.audit) for row in rows]
        return {"cards": cards, "finished": _why_finished(mode, given, len(pool))}

    def search(self, words: str) -> np.ndarray | None:
        """How well the words fit each row, or None while the worker is at it."""
        if words not in self._searches:
            self._searches[words] = self.questions.ask("words", words)
        if not (search := self._searches[words]).done():
            return None
        if search.exception():
            del self._searches[words]
        return search.result()

    def card(self, row: int, labels: Labels, audit: bool = False) -> dict[str, Any]:
        """An image with its label and, unless it is for the audit, the model's suggestion."""
        pool, _, update = self.ready()
        answer = labels.answers.get(image := pool.images[row])
        audit = audit or image in labels.reserved or bool(answer and answer.audit)
        card = {"id": pool.ids[row], "label": answer.label if answer else "", "audit": audit}
        if update.predictions and not audit:
            suggestion = labels.current_name(update.predicted_class(row) or "")
            if suggestion in labels.slots:
                confidence = float(update.predictions.confidences[row])
                card |= {"suggestion": suggestion, "confidence": confidence}
        return card

    def neighbours(self, id: str) -> list[dict[str, Any]]:
        vectors, row, labels = self.ready().vectors, self.row_of(id), self.store.labels()
        nearest = most_similar(vectors @ vectors[row], NEIGHBOURS, [row])
        return [self.card(each, labels) for each in nearest]

    def undo(self, number: int) -> dict[str, Any] | None:
        """Undoes an action. If that was an answer, it returns the card to go back to."""
        undoable = self.store.labels().undoable.get(number)
        self.project.undo(number)
        if undoable is None or undoable.action.origin != PAGE:
            return None
        answer, labels = undoable.action.answers[0], self.store.labels()
        row = self.ready().pool.row_of_image.get(labels.image(answer.file_hash))
        return None if row is None else self.card(row, labels, answer.audit)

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

    def _in_order(self, mode: Mode, labels: Labels, given: PoolLabels) -> Iterator[int]:
        pool, vectors, update = self.ready()
        if mode.audit:
            return pool.next_in_audit(given)
        if mode.like is not None:
            example = self.row_of(mode.like)
            excluded = [*given.unavailable, example]
            return iter(most_similar(vectors @ vectors[example], 10 * AHEAD, excluded))
        if mode.words is not None:
            if (fit := self.search(mode.words)) is None:
                raise UserError("The search has not finished.")
            return iter(most_similar(fit, 10 * AHEAD, given.unavailable))
        queue = update.queue
        if mode.more is not None:
            queue = update.likeliest.get(labels.current_name(mode.more), [])
        # Rows are in no particular order, so a queue that runs dry goes on at random.
        unavailable = set(given.unavailable)
        return (row for row in itertools.chain(queue, range(len(pool))) if row not in unavailable)

    def row_of(self, id: str) -> int:
        image = self.store.labels().image(self.project.workspace.file_hash(id))
        if (row := self.ready().pool.row_of_image.get(image)) is None:
            raise UserError(f"The image “{id}” cannot be read.")
        return row


def _why_finished(mode: Mode, given: PoolLabels, images: int) -> str:
    """Why no image is left in this mode, and what to do next."""
    if len(given.unavailable) < images and mode.audit:
        return "No more images can be audited. Press Esc to label the rest."
    if len(given.unavailable) < images:
        return "No other image is left. Press Esc to label this one."
    if given.awaiting_audit and not mode.audit:
        return (
            f"Only {given.awaiting_audit} image(s) of the audit are left. Press ↑ to answer them."
        )
    return "Every image has an answer. Check them in Review, or download them in Progress."
