"""A work directory in which a person gives the labels."""

import copy
import dataclasses
import functools
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from al_jax import data, parallel
from al_jax.config import Config, fill, flatten, update
from al_jax.data import decoded, pixels
from al_jax.data.catalogue import Catalogue
from al_jax.data.pixels import PixelFormat
from al_jax.errors import UserError
from al_jax.experiment.manifest import as_json
from al_jax.experiment.query import strategy_needs
from al_jax.experiment.workdir import Workdir
from al_jax.files import content_key, write_json
from al_jax.labels import intake, origins, reading
from al_jax.labels.sheet import Sheet
from al_jax.labels.store import LabelStore, Record
from al_jax.models import build_network, check_network
from al_jax.models.encoder import encoder_for
from al_jax.objectives import resolve
from al_jax.project import changes, identity
from al_jax.project.pool import Pool

log = logging.getLogger(__name__)
# New images may pass the intensity scale by this share of it, and be clipped, before it widens.
SCALE_SLACK = 0.05
# A person's first labels are few and uneven, and a network would lose whole classes without these.
PROJECT_DEFAULTS = {"balance.batches": True, "balance.alignment": 0.5}
EXPERIMENT_SETTINGS = (
    "data.pool_size",
    "data.test_",
    "data.split_seed",
    "data.resplit",
    "data.exclude_",
)


@dataclasses.dataclass(frozen=True)
class Remembered:
    config: Config  # As stated, so that a later override brings what follows from it.
    pixel_format: PixelFormat
    relative_source: str  # From the work directory, for when the two move together.

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Remembered":
        config = update(Config(), stored["config"])
        return cls(config, PixelFormat(**stored["pixel_format"]), stored["relative_source"])


def remembered(workdir: Workdir) -> Remembered | None:
    if workdir.is_remote:
        raise UserError("Labels are kept in SQLite, which needs a work directory on a disk.")
    if workdir.manifest.exists():
        raise UserError(f"{workdir.path} holds an experiment. Label in another work directory.")
    stored = workdir.read(workdir.project, Remembered.from_json)
    if stored is None:
        return None
    found = Remembered.from_json(stored)
    # Data that was moved or copied with the work directory is still its data.
    beside = Path(workdir.path, found.relative_source)
    if found.relative_source and beside.exists():
        found.config.data.source = data.absolute(str(beside))
    return found


class Project:
    """Creating one reads the data's listing, checks the config, and remembers both."""

    def __init__(self, workdir: Workdir, stated: Config, checkpoint_seconds: float = 300) -> None:
        self.workdir, self.config = workdir, _resolved(stated)
        self.checkpoint_seconds = checkpoint_seconds
        before, source = remembered(workdir), stated.data.source
        self.initial_needs, self.needs = strategy_needs(self.config)
        self.encoder = encoder_for(self.config)
        if self.encoder and not (before and before.config.data.source == source):
            data.refuse_two_kinds(source)
        self.items = _unlabelled(source)
        _check_split_settings(stated, before.config if before else Config(), len(self.items))
        self.pixel_format = self._format(before)
        if self.encoder and not self.items.source.is_embedded:
            self.encoder.check()
        elif not self.encoder:
            _check_network(self.config, self.items, self.pixel_format)
        workdir.path.mkdir(parents=True, exist_ok=True)
        self.store = LabelStore(Path(workdir.labels), must_exist=before is not None)
        stored = workdir.read(workdir.project, Remembered.from_json)
        if stored and stored["config"]["data.source"] != source:
            self._require_same_images(stored["config"]["data.source"])
        now = as_json(Remembered(stated, self.pixel_format, _relative(source, workdir)))
        if content_key(now) != content_key(stored):
            write_json(workdir.project, now)

    def read_sheets(self, names: Sequence[str]) -> list[Sheet]:
        """Refuses at once what can be, since taking them in waits for the images to be decoded."""
        sheets = [reading.read_answers(name) for name in names]
        for sheet in sheets:
            if not sheet.files:
                origins.traced(sheet, self.items, self.store)
        return sheets

    def take_in(self, sheets: Sequence[Sheet]) -> None:
        """Stores the sheets' answers in turn, and reports the labels whose files have changed."""
        pool = self.pool  # Only their pixels tell which files are one image.
        for sheet in sheets:
            if sheet.files:
                identity.register_copies(self.store, sheet.files, self.pixel_format)
            intake.take_in(sheet, self.items, self.store)
        changes.report(pool, self.items, self.store, Path(self.workdir.set_aside))

    def release_audit(self) -> int:
        """Returns the audit's unanswered images to the pool, and says how many they are."""
        with self.store.transaction() as labels:
            unanswered = sorted(labels.reserved - labels.answers.keys())
            self.store.add_record(Record("released", "", {image: image for image in unanswered}))
        return len(unanswered)

    @functools.cached_property
    def pool(self) -> Pool:
        """Embeds or decodes whatever is new."""
        files = data.prepare(self.items, self.pixel_format, self.encoder)
        identity.register_pool(self.store, files)
        return Pool.of(files, self.store.labels())

    def _format(self, before: Remembered | None) -> PixelFormat:
        """The stored one for as long as it suits the images, since a change means new work."""
        fresh = data.format_for(self.items, self.config.data, self.encoder)
        if before is None:
            return fresh
        stored, stated = before.pixel_format, before.config
        if stated.data.image_size == self.config.data.image_size and not self.encoder:
            fresh = fresh._replace(side=stored.side, channels=max(fresh.channels, stored.channels))
        deep = self.items.descriptions[pixels.has_depth(self.items.descriptions)]
        slack = SCALE_SLACK * (stored.white - stored.black)
        if np.all((deep[:, 2] >= stored.black - slack) & (deep[:, 3] <= stored.white + slack)):
            return fresh._replace(black=stored.black, white=stored.white)
        log.info("New images have set the intensity scale to %g to %g.", fresh.black, fresh.white)
        return fresh

    def _require_same_images(self, before: str) -> None:
        labels = self.store.labels()
        answers, images = labels.answers, map(labels.image, self.items.contents.tolist())
        ids = {answer.id for answer in answers.values()}
        # A folder that has gone may live on in another form, under the same names.
        renamed = not Path(before).exists() and not ids.isdisjoint(self.items.ids.astype(str))
        if answers and not renamed and answers.keys().isdisjoint(images):
            raise UserError(
                f"{self.items.name} holds none of the images that were labelled in {before}. "
                "Name those with --data, classify others with `predict --inputs`, or use a new "
                "work directory."
            )


def _resolved(stated: Config) -> Config:
    fill(config := copy.deepcopy(stated), PROJECT_DEFAULTS)
    return resolve(config)


def _check_split_settings(stated: Config, before: Config, images: int) -> None:
    """These shape an experiment's pool and test set. A project takes all its images."""
    size, earlier, defaults = stated.data.pool_size, flatten(before), flatten(Config())
    if size is not None and size < images and size != before.data.pool_size:
        raise UserError(
            f"data.pool_size is for experiments: a project takes all {images} images. "
            "graph.size limits how many of them the default learner's graph holds."
        )
    unused = [
        name
        for name, value in flatten(stated).items()
        if name.startswith(EXPERIMENT_SETTINGS) and value not in (defaults[name], earlier[name])
    ]
    if unused:
        log.warning("Not used outside an experiment: %s.", ", ".join(unused))


def _relative(source: str, workdir: Workdir) -> str:
    """The way from the work directory to the data, or "" if there is none."""
    try:
        return os.path.relpath(source, workdir.path) if Path(source).is_absolute() else ""
    except ValueError:  # On Windows they may be on two drives.
        return ""


def _check_network(config: Config, items: Catalogue, target: PixelFormat) -> None:
    """The network is first trained after a batch has been labelled, which is late to fail."""
    decoded.require_images(items)
    devices = parallel.devices_for(config.model, config.batch_size)
    check_network(
        config, build_network(config, (), devices), (target.side, target.side, target.channels)
    )


def _unlabelled(source: str) -> Catalogue:
    items = data.open_catalogue(source)
    if items.is_test.any():
        log.info("Leaving out the %d image(s) in its test part.", items.is_test.sum())
    return data.with_unicode_names(items.take(~items.is_test))
