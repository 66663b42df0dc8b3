"""What the review and progress views show, and the predictions that they offer."""

import time
from typing import Any

import numpy as np

from al_jax.errors import UserError
from al_jax.labelling.desk import Desk
from al_jax.project import sheets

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
    rows = [pool.row_of_content[c] for c in reversed(labels.answers) if c in pool.row_of_content]
    cards = []
    for row in dict.fromkeys(rows):
        card = desk.card(row, labels)
        guess, lead = (lesson.doubts or {}).get(row, (None, 0))
        is_disputed = lead > DISPUTED and guess != card["label"] and guess in labels.slots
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
    predicted = [] if lesson.guesses is None else np.bincount(lesson.guesses).tolist()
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
        "predicted": list(zip(lesson.classes, predicted, strict=False)),
        "map": points,
    }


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
    rows = sheets.with_given(sheets.guesses(pool.files, *by_file, lesson.classes), desk.store)
    with desk.store.transaction():
        desk.store.add_record("predictions", "page", rows)
    return sheets.predictions_csv(rows)
