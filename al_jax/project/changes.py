"""Says what became of labelled images whose files have changed or gone."""

import logging

from al_jax.errors import UserError
from al_jax.project.classes import SKIP
from al_jax.project.sheets import outgoing
from al_jax.project.sheets.sheet import listed
from al_jax.project.workspace import Workspace

log = logging.getLogger(__name__)


def report(workspace: Workspace) -> None:
    """Lists the labels that are not in use, and writes those of edited images to a sheet."""
    pool, labels = workspace.pool, workspace.store.labels()
    absent = {
        image: answer
        for image, answer in labels.answers.items()
        if image not in pool.row_of_image and answer.label != SKIP
    }
    edited: set[str] = set()
    set_aside: dict[int, str] = {}
    for image in labels.edited_from.keys() & pool.row_of_image.keys():
        versions = labels.earlier_versions(image)
        edited.update(versions)
        answered = next((version for version in versions if version in labels.answers), None)
        if answered in absent and image not in labels.answers:
            set_aside[pool.row_of_image[image]] = absent[answered].label

    if gone := [answer.id for image, answer in absent.items() if image not in edited]:
        log.warning(
            "%d labelled image(s) are not in the data. Their labels are kept in case they come:%s",
            *(len(gone), listed(gone)),
        )
    if not set_aside:
        return
    set_aside = dict(sorted(set_aside.items(), key=lambda pair: pool.ids[pair[0]]))
    lines = [f"{pool.ids[row]}: {label}" for row, label in set_aside.items()]
    try:
        outgoing.write_set_aside(set_aside, workspace)
        cure = f"If those still hold, add --labels={workspace.workdir.set_aside}."
    except UserError as error:
        cure = str(error)
    log.warning(
        "%d image(s) have changed since they were labelled, so their labels are set aside. %s%s",
        *(len(lines), cure, listed(lines)),
    )
