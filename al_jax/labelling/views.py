"""What the review and progress views show, and the predictions that they offer."""

import time
from typing import Any

import numpy as np

from al_jax.errors import UserError
from al_jax.labelling.desk import Desk
from al_jax.labelling.worker import Lesson
from al_jax.labels.classes import SKIP
from al_jax.labels.state import Labels
from al_jax.project import sheets
from al_jax.project.pool import Pool

# A download waits this long for the model to catch up with the labels.
PATIENCE_SECONDS = 30
MARKED = 1000
# A label is disputed when another class leads it by this much probability.
DISPUTED = 0.3


def review(desk: Desk) -> list[dict[str, Any]]:
    """Every answer: the disputed first, and then the newest.

    Audit answers carry no opinion, since correcting only the disputed ones would flatter the model.
    """
    (pool, _, lesson), labels = desk.ready(), desk.store.labels()
    cards = []
    for image in (each for each in reversed(labels.answers) if each in pool.row_of_image):
        card = desk.card(row := pool.row_of_image[image], labels)
        guess, lead = (lesson.doubts or {}).get(row, (None, 0))
        is_disputed = lead > DISPUTED and guess != card["label"] and guess in labels.slots
        is_disputed &= image not in labels.confirmed
        cards.append(
            card
            | {
                "guess": guess if is_disputed else None,
                "confidence": None,
                "lead": lead * is_disputed,
            }
        )
    return sorted(cards, key=lambda card: -card["lead"])


def overview(desk: Desk) -> dict[str, Any]:
    (pool, looks, lesson), labels = desk.ready(), desk.store.labels()
    points = []
    if (places := desk.places) is not None:
        taught = pool.standing(labels).taught
        # A labelled image from outside the mapped sample stands on its nearest neighbour.
        extra = [row for row in taught if row >= len(places)][:MARKED]
        beside = (looks[extra] @ looks[: len(places)].T).argmax(axis=1)
        rows, spots = [*range(len(places)), *extra], np.concatenate([places, places[beside]])
        for row, (x, y) in zip(rows, spots.tolist(), strict=True):
            guess = None if lesson.guesses is None else lesson.classes[lesson.guesses[row]]
            points.append(
                [round(x, 4), round(y, 4), pool.ids[row], taught.get(row, guess), row in taught]
            )
    return {
        "accuracy": lesson.accuracy,
        "predicted": _file_counts(pool, lesson, labels),
        "map": points,
        "skipped": pool.files.skipped,
    }


def _file_counts(pool: Pool, lesson: Lesson, labels: Labels) -> list[tuple[str, int]]:
    """How many rows of the download have each class."""
    if lesson.guesses is None:
        return []
    names = list(dict.fromkeys([*lesson.classes, *labels.classes]))
    columns = lesson.guesses.copy()
    for image, answer in labels.answers.items():
        if image in pool.row_of_image and answer.label != SKIP:
            columns[pool.row_of_image[image]] = names.index(answer.label)
    counts = np.bincount(columns[pool.row_of_file], minlength=len(names))
    return list(zip(names, counts.tolist(), strict=True))


def predictions(desk: Desk) -> bytes:
    wanted, deadline = desk.store.labels().version, time.monotonic() + PATIENCE_SECONDS
    while (lesson := desk.ready()[2]).version[0] < wanted[0]:
        if desk.error or time.monotonic() > deadline:
            raise UserError(desk.error or "The model is still learning. Try again in a while.")
        time.sleep(0.1)
    if lesson.guesses is None or lesson.confidences is None:
        raise UserError("Predictions need labels of two or more classes.")
    pool = desk.ready()[0]
    by_file = lesson.guesses[pool.row_of_file], lesson.confidences[pool.row_of_file]
    guesses = sheets.guesses(pool.files, *by_file, lesson.classes)
    rows = sheets.with_given(guesses, desk.store.labels())
    return sheets.hand_out("predictions", rows, sheets.predictions_csv(rows), desk.store, "page")
