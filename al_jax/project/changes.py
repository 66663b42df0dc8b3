"""What became of labelled images whose files have changed or gone."""

import logging
from pathlib import Path

from al_jax.data.catalogue import Catalogue
from al_jax.errors import UserError
from al_jax.labels import csv_files, writing
from al_jax.labels.classes import SKIP
from al_jax.labels.sheet import listed
from al_jax.labels.store import LabelStore
from al_jax.project.pool import Pool

log = logging.getLogger(__name__)


def follow_resaved(pool: Pool, store: LabelStore) -> None:
    """Keeps the label of a file that was saved again with the same pixels, as tagging does."""
    row_of, digests = pool.row_of_content, pool.digests
    with store.transaction() as labels:
        known = store.digests((c, str(digests[row_of[c]])) for c in labels.answers if c in row_of)
        absent = [answer for content, answer in labels.answers.items() if content not in row_of]
        now = _contents_by_id(pool) if absent else {}
        for answer in absent:
            content = now.get(answer.id)
            if content is None or content in labels.answers:
                continue
            if (answer.content, digest := str(digests[row_of[content]])) in known:
                store.add([answer._replace(label=""), answer._replace(content=content)], "resaved")
                store.digests([(content, digest)])


def report(pool: Pool, items: Catalogue, store: LabelStore, path: Path) -> None:
    """Lists the labels that are set aside, and writes those of changed files to `path`."""
    answers = store.labels().answers
    absent = {
        a.id: a.label
        for c, a in answers.items()
        if c not in pool.row_of_content and a.label != SKIP
    }
    now = _contents_by_id(pool) if absent else {}
    if gone := [id for id in absent if id not in now]:
        log.warning(
            "%d labelled image(s) are not in the data. Their labels are kept for their return:%s",
            *(len(gone), listed(gone)),
        )
    changed = {id: label for id, label in absent.items() if id in now and now[id] not in answers}
    if not changed:
        return
    log.warning(
        "%d image(s) have changed since they were labelled, so their labels are set aside. "
        "If those still hold, add --labels=%s.%s",
        *(len(changed), path, listed([f"{id}: {label}" for id, label in changed.items()])),
    )
    try:
        writing.write(path, csv_files.write(("id", "label"), changed.items()), items, store)
    except UserError:
        return  # Someone is editing it.
    with store.transaction():
        store.add_record("set_aside", str(path), {id: now[id] for id in changed})


def _contents_by_id(pool: Pool) -> dict[str, str]:
    return dict(zip(pool.files.ids.astype(str).tolist(), pool.files.contents.tolist(), strict=True))
