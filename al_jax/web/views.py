"""What the review and progress views show, and the predictions that they offer."""

import time
from concurrent.futures import Future
from typing import Any

import numpy as np

from al_jax.errors import UserError
from al_jax.project.classes import SKIP
from al_jax.project.pool import Pool
from al_jax.project.sheets import outgoing
from al_jax.project.state import Labels
from al_jax.web.messages import ModelUpdate
from al_jax.web.session import Session

# A download waits this long for the model to catch up with the labels.
PATIENCE_SECONDS = 30
# The most labelled images that are added to the map from outside its sample.
MOST_MARKED = 1000
# A label is disputed when another class leads it by this much probability.
DISPUTED = 0.3


def review(session: Session) -> list[dict[str, Any]]:
    """A card for every answer: the disputed first, with a `suggestion`, and then the newest.

    Audit answers are never disputed, since correcting only those would flatter the model.
    """
    (pool, _, update), labels = session.ready(), session.store.labels()
    doubts = update.predictions.doubts if update.predictions else {}
    cards, leads = [], {}
    for image in reversed(labels.answers):
        if (row := pool.row_of_image.get(image)) is None:
            continue
        card = session.card(row, labels) | {"suggestion": None, "confidence": None}
        other, lead = doubts.get(row, (card["label"], 0))
        is_other_class = other != card["label"] and other in labels.slots
        if is_other_class and lead > DISPUTED and image not in labels.confirmed:
            card["suggestion"], leads[card["id"]] = other, lead
        cards.append(card)
    return sorted(cards, key=lambda card: -leads.get(card["id"], 0))


def overview(session: Session) -> dict[str, Any]:
    pool, _, update = session.ready()
    return {
        "accuracy": update.accuracy,
        "predicted": _file_counts(pool, update, session.store.labels()),
        "map": _map(session),
        "skipped": pool.files.skipped,
    }


def predictions(session: Session) -> bytes:
    """The CSV file, once the model has learnt from every answer so far."""
    last_answer, deadline = session.store.labels().version[0], time.monotonic() + PATIENCE_SECONDS
    while session.ready().update.version[0] < last_answer:
        if session.error or time.monotonic() > deadline:
            raise UserError(session.error or "The model is still learning. Try again in a while.")
        time.sleep(0.1)
    pool, _, update = session.ready()
    if update.predictions is None:
        raise UserError("Predictions need labels of two or more classes.")
    columns, confidences, _ = update.predictions
    typicality, row = _awaited(session.questions.ask("typicality")), pool.row_of_file
    by_file = columns[row], confidences[row], typicality[row]
    rows = outgoing.predicted_from(pool.files, *by_file, update.classes)
    rows = outgoing.with_given(rows, session.store.labels())
    render = outgoing.predictions_csv(rows)
    return outgoing.hand_out("predictions", rows, render, session.store, "page")


def heat_map(session: Session, id: str) -> list[list[float]]:
    if not session.project.workspace.has_heat_maps:
        raise UserError("This config has no heat maps.")
    return _awaited(session.questions.ask("heat_map", session.row_of(id))).round(2).tolist()


def _awaited(reply: Future) -> np.ndarray:
    try:
        return reply.result(PATIENCE_SECONDS)
    except TimeoutError:
        raise UserError("The model is still learning. Try again in a while.") from None


def _map(session: Session) -> list[list[Any]]:
    """[x, y, id, class, whether that is a given label] for each point."""
    if (places := session.places) is None:
        return []
    pool, vectors, update = session.ready()
    train_labels = pool.labelled_by(session.store.labels()).train
    # A labelled image from outside the mapped sample stands on its nearest neighbour.
    extra = [row for row in train_labels if row >= len(places)][:MOST_MARKED]
    beside = (vectors[extra] @ vectors[: len(places)].T).argmax(axis=1)
    rows, spots = [*range(len(places)), *extra], np.concatenate([places, places[beside]])
    return [
        [
            x,
            y,
            pool.ids[row],
            train_labels.get(row, update.predicted_class(row)),
            row in train_labels,
        ]
        for row, (x, y) in zip(rows, spots.astype(float).round(4).tolist(), strict=True)
    ]


def _file_counts(pool: Pool, update: ModelUpdate, labels: Labels) -> list[tuple[str, int]]:
    """How many rows of the download have each class."""
    if update.predictions is None:
        return []
    names = list(dict.fromkeys([*update.classes, *labels.classes]))
    columns = update.predictions.columns.copy()
    for image, answer in labels.answers.items():
        if image in pool.row_of_image and answer.label != SKIP:
            columns[pool.row_of_image[image]] = names.index(answer.label)
    counts = np.bincount(columns[pool.row_of_file], minlength=len(names))
    return list(zip(names, counts.tolist(), strict=True))
