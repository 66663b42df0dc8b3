"""The parts of a report that need a run's images: representations and contact sheets."""

import functools
import io
from typing import NamedTuple

import numpy as np
from PIL import Image

from al_jax import data
from al_jax.data import image_files, pixels
from al_jax.data.catalogue import Catalogue
from al_jax.errors import UserError
from al_jax.experiment.finished_run import dataset_of, restore
from al_jax.experiment.manifest import Manifest
from al_jax.report.comparison import Curve
from al_jax.report.runs import Run

# As in Fig. 2 of Yuan et al.
MAPPED_CLASSES, MOST_PER_CLASS = 10, 400
MOST_PICKS = 200
LARGEST_TILE = 64


class Tile(NamedTuple):
    id: str
    picture: bytes  # WebP


class ContactSheet(NamedTuple):
    round: int
    picks: int
    classes_found: int  # By the end of this round.
    tiles: dict[str, list[Tile]]  # By class, of the first MOST_PICKS.


class Pictures:
    """Of runs on one dataset. Creating one raises a UserError if the data is not to be had."""

    def __init__(self, curves: list[Curve], moved_to: str | None) -> None:
        self._manifest = curves[0].example.manifest
        sources = [run.manifest.config.data.source for curve in curves for run in curve.runs]
        self._source, self._dataset = _first_found(self._manifest, [moved_to or "", *sources])
        labels, rng = self._dataset.pool_labels, np.random.default_rng(0)
        # t-SNE's time goes with its points, and many panels are small ones.
        each = max(2 * MOST_PER_CLASS // max(len(curves), 2), MOST_PER_CLASS // 4)
        groups = (np.flatnonzero(labels == n) for n in np.unique(labels)[:MAPPED_CLASSES])
        self._mapped = np.sort(np.concatenate([rng.permutation(rows)[:each] for rows in groups]))
        self.mapped_labels = labels[self._mapped]

    def features(self, run: Run) -> np.ndarray:
        """What the run's last round makes of the pool images that have `mapped_labels`."""
        classifier = restore(run.workdir, run.manifest, len(run.rounds) - 1).classifier
        return classifier.features(self._dataset.pool.take(self._mapped))

    def sheets(self, run: Run) -> list[ContactSheet]:
        if not run.manifest.takes_images:
            return []
        if run.manifest.data_fingerprint != self._manifest.data_fingerprint:
            raise UserError("It is on another split than the run that is pictured first.")
        dataset, found, sheets = self._dataset, set(), []
        for each in run.rounds:
            if strange := [id for id in each["selected"] if str(id) not in self._rows]:
                raise UserError(f"{run.workdir.results} names {strange[0]}, which the pool lacks.")
            rows = [self._rows[str(id)] for id in each["selected"]]
            found |= {*dataset.pool_labels[rows]}
            tiles: dict[str, list[Tile]] = {}
            for row in sorted(rows[:MOST_PICKS], key=dataset.pool_labels.__getitem__):
                tile = Tile(str(dataset.pool_ids[row]), self._thumbnail(row))
                tiles.setdefault(dataset.classes[dataset.pool_labels[row]], []).append(tile)
            sheets.append(ContactSheet(each["round"], len(rows), len(found), tiles))
        return sheets

    @functools.cached_property
    def _rows(self) -> dict[str, int]:
        return {id: row for row, id in enumerate(self._dataset.pool_ids.astype(str).tolist())}

    @functools.cached_property
    def _originals(self) -> tuple[Catalogue, dict[str, int]]:
        """A frozen network's pool holds only embeddings."""
        settings = self._manifest.config.data
        items = data.open_catalogue(self._source, True, settings)
        ids = data.distinct_ids(settings, items.ids, items.is_test).astype(str)
        rows = np.flatnonzero(settings.resplit | ~items.is_test)
        return items, dict(zip(ids[rows].tolist(), rows.tolist(), strict=True))

    def _thumbnail(self, row: int) -> bytes:
        if self._dataset.pool.are_embeddings:
            items, rows = self._originals
            raw = items.read(rows[str(self._dataset.pool_ids[row])])
        else:
            raw = self._dataset.pool[np.array([row])][0]
        try:
            image = pixels.picture(raw, self._manifest.pixel_format, LARGEST_TILE)
        except image_files.UNREADABLE as error:
            raise UserError(f"Cannot read {self._dataset.pool_ids[row]}: {error}.") from error
        is_tiny = max(image.size) <= LARGEST_TILE
        image.thumbnail((LARGEST_TILE, LARGEST_TILE), Image.Resampling.LANCZOS)
        image.save(file := io.BytesIO(), "webp", lossless=is_tiny, method=1)
        return file.getvalue()


def _first_found(manifest: Manifest, sources: list[str]) -> tuple[str, data.Dataset]:
    """Runs may have come from machines that kept the same data in different places."""
    errors = []
    for source in dict.fromkeys(filter(None, sources)):
        try:
            return source, dataset_of(manifest, source)
        except UserError as error:
            errors.append(error)
    raise errors[0]
