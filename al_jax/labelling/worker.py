"""The process that embeds, learns and selects, at low priority, and reports through a pipe."""

import dataclasses
import logging
import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import numpy as np

from al_jax import parallel, progress, tsne
from al_jax.config import Config
from al_jax.data import catalogue
from al_jax.data.images import Images
from al_jax.errors import Interrupted, UserError
from al_jax.experiment.workdir import Workdir
from al_jax.labels import reading
from al_jax.project.project import Project
from al_jax.project.student import Student

# This many images stay at the head of the queue when it is chosen again, since the page has them.
AHEAD = 3
QUEUE = 40
MAPPED = 2000
POLL_SECONDS = 0.2
Send = Callable[[str, Any], None]


class Lesson(NamedTuple):
    """What the labels taught, as they stood at `version`. Arrays are by pool row."""

    version: tuple[int, int, int]
    queue: list[int]
    likeliest: dict[str, list[int]]  # A queue for each class.
    classes: list[str]
    accuracy: dict[str, Any]
    guesses: np.ndarray | None = None  # Indices into `classes`.
    confidences: np.ndarray | None = None
    # For each taught row: the class that the other labels suggest, and its lead over the given.
    doubts: dict[int, tuple[str, float]] | None = None


def work(
    pipe: Connection,
    set_up: Callable[[], None],
    workdir: str,
    stated: Config,
    seconds: float,
    sheets: list[str],
) -> None:
    """Takes in the `sheets`, then sends (attribute of the desk, value) until the server ends."""
    threading.Thread(target=_end_with_parent, daemon=True).start()
    sending = threading.Lock()

    def send(name: str, value: Any) -> None:
        with sending:
            pipe.send((name, value))

    set_up()
    parallel.announce(stated.precision)
    log = logging.getLogger("al_jax")
    log.addHandler(_Notices(send))
    progress.listeners.append(lambda *state: send("progress", state))
    try:
        project = Project(Workdir(workdir), stated, seconds)
        project.take_in([reading.read(name) for name in sheets])
        _learn_forever(project, send)
    except (UserError, OSError) as error:
        print(f"al_jax: {error}", file=sys.stderr)
        send("error", str(error))
    except (KeyboardInterrupt, Interrupted):
        pass


def _learn_forever(project: Project, send: Send) -> None:
    pool, student, queue = project.pool, None, list[int]()
    listing = dataclasses.replace(pool.files, images=Images(np.empty(0), np.empty(0)))
    send("pool", dataclasses.replace(pool, files=listing))
    looks = None
    while True:
        if student and student.labels.version == project.store.labels().version:
            time.sleep(POLL_SECONDS)
            continue
        student = Student(project, student)
        taken = set(student.standing.taken)
        head = [row for row in queue if row not in taken][:AHEAD]
        queue = head + student.queries(QUEUE, head)
        if (fresh := student.looks()) is not looks:
            send("looks", fresh)
        send("lesson", _lesson(student, queue))
        if looks is None:
            threading.Thread(target=_map, args=(fresh, send), daemon=True).start()
        looks = fresh


def _lesson(student: Student, queue: list[int]) -> Lesson:
    classes, taught = student.classes, student.standing.taught
    lesson = Lesson(
        student.labels.version,
        queue,
        student.likeliest(classes, QUEUE),
        classes,
        student.accuracy(),
    )
    if not student.can_classify:
        return lesson
    opinions = student.second_opinions()
    own = opinions[np.arange(len(taught)), np.searchsorted(classes, list(taught.values()))]
    leads = (opinions.max(axis=1) - own).tolist()
    return lesson._replace(
        guesses=student.probabilities.argmax(axis=1),
        confidences=student.probabilities.max(axis=1),
        doubts={
            row: (classes[best], lead)
            for row, best, lead in zip(taught, opinions.argmax(axis=1), leads, strict=True)
        },
    )


def _map(looks: np.ndarray, send: Send) -> None:
    """Places the first rows, which are in no particular order, in the unit square."""
    if tsne.can_map(sample := looks[:MAPPED]):
        send("places", tsne.places(sample))


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(0)


class _Notices(logging.Handler):
    def __init__(self, send: Send) -> None:
        super().__init__(logging.WARNING)
        self._send, self._all = send, list[str]()

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == catalogue.__name__:
            return  # The page lists the skipped files itself, and all of them.
        self._all.append(record.getMessage())
        self._send("notices", self._all)
