"""The process that embeds, learns and selects, at low priority, and reports through a pipe."""

import contextlib
import dataclasses
import logging
import multiprocessing
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from multiprocessing.connection import Connection

import numpy as np

from al_jax.data import catalogue
from al_jax.data.images import Images
from al_jax.errors import Interrupted, UserError
from al_jax.project.model import Model
from al_jax.project.project import Project
from al_jax.utils import progress, tsne
from al_jax.web import messages
from al_jax.web.messages import Message, ModelUpdate, Predictions, Question, Reply

# This many images stay at the head of the queue when it is chosen again, since the page has them.
AHEAD = 3
QUEUE = 40
MAPPED = 2000
POLL_SECONDS = 0.2
Send = Callable[[Message], None]
_one_search = threading.Lock()


def work(
    pipe: Connection, open_project: Callable[[], Project], sheets: Sequence[str], column: str | None
) -> None:
    """Takes in the `sheets`, and then learns until the server's process ends."""
    threading.Thread(target=_end_with_parent, daemon=True).start()
    sending = threading.Lock()

    def send(message: Message) -> None:
        with sending:
            pipe.send(message)

    try:
        project = open_project()
        logging.getLogger("al_jax").addHandler(_Notices(send))
        progress.listeners.append(lambda *state: send(messages.Progress(*state)))
        project.add_labels(*sheets, column=column)
        learn(project, send, _questions(pipe), threading.Event())
    except (UserError, OSError) as error:
        print(f"al_jax: {error}", file=sys.stderr)
        send(messages.Failure(str(error)))
    except (KeyboardInterrupt, Interrupted):
        pass


def learn(
    project: Project, send: Send, questions: Iterable[Question], stop: threading.Event
) -> None:
    """Sends an update whenever the labels have changed, until it is told to `stop`."""
    pool = project.workspace.pool
    listing = dataclasses.replace(pool.files, images=Images.of(np.empty(0)))
    send(messages.PoolListing(dataclasses.replace(pool, files=listing)))
    previous: Model | None = None
    queue: list[int] = []

    def listen() -> None:
        # A search may first embed the whole pool, and must hold up neither labels nor the others.
        for question in questions:
            threading.Thread(target=_answer, args=(previous, question, send), daemon=True).start()

    threading.Thread(target=listen, daemon=True).start()
    while not stop.is_set():
        if (model := project.model()) is previous:
            stop.wait(POLL_SECONDS)
            continue
        unavailable = set(model.pool_labels.unavailable)
        head = [row for row in queue if row not in unavailable][:AHEAD]
        queue = head + model.queries(QUEUE, head)
        vectors = model.similarity_vectors
        if previous is None or vectors is not previous.similarity_vectors:
            send(messages.SimilarityVectors(vectors))
        update, is_first, previous = _update(model, queue), previous is None, model
        send(update)
        if is_first:
            threading.Thread(target=_draw_map, args=(vectors, send), daemon=True).start()


def _questions(pipe: Connection) -> Iterator[Question]:
    with contextlib.suppress(EOFError, OSError):
        while True:
            yield pipe.recv()


def _answer(model: Model, question: Question, send: Send) -> None:
    try:
        if question.topic == "heat_map":
            value = model.heat_map(question.about)
        elif question.topic == "typicality":
            value = model.typicality
        else:
            with _one_search:
                value = model.workspace.fit_of_words(question.about)
        send(Reply(question.number, value))
    except (UserError, OSError) as error:
        send(Reply(question.number, None, str(error)))


def _update(model: Model, queue: list[int]) -> ModelUpdate:
    predictions = None
    if model.can_classify:
        probabilities = model.probabilities
        predictions = Predictions(probabilities.argmax(1), probabilities.max(1), model.doubts())
    likeliest = model.likeliest(model.classes, QUEUE)
    version = model.labels.version
    return ModelUpdate(version, queue, likeliest, model.classes, model.accuracy(), predictions)


def _draw_map(vectors: np.ndarray, send: Send) -> None:
    # Rows are in no particular order, so the first ones are a fair sample.
    if tsne.can_map(sample := vectors[:MAPPED]):
        send(messages.Map(tsne.places(sample)))


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)


class _Notices(logging.Handler):
    def __init__(self, send: Send) -> None:
        super().__init__(logging.WARNING)
        self._send = send

    def emit(self, record: logging.LogRecord) -> None:
        # The page lists the skipped files itself, and all of them.
        if record.name != catalogue.__name__:
            self._send(messages.Notice(record.getMessage()))
