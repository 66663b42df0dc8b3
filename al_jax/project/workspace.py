"""Opens a project's work directory: its config, the listing of its data, and its labels."""

import copy
import dataclasses
import functools
import logging
import os
from pathlib import Path
from typing import Any

import numpy as np

from al_jax import data
from al_jax.config import Config, Data, fill, flatten, update
from al_jax.data import decoded, embedded, pixels
from al_jax.data.catalogue import Catalogue
from al_jax.data.pixels import PixelFormat
from al_jax.engine.query import strategy_needs
from al_jax.engine.recipe import Request, stated_config
from al_jax.engine.training import Saving
from al_jax.engine.workdir import Workdir, manifest_json, write_manifest
from al_jax.errors import UserError
from al_jax.learners import learner_type, resolve
from al_jax.models.encoder import image_tower
from al_jax.models.text import TextEncoder
from al_jax.project import identity, names, own_embeddings
from al_jax.project.pool import Pool
from al_jax.project.store import LabelStore
from al_jax.utils.files import content_key

log = logging.getLogger(__name__)
# New images may pass the intensity scale by this share of it, and be clipped, before it widens.
SCALE_SLACK = 0.05
# A person's first labels are few and uneven, and a network would lose whole classes without these.
PROJECT_DEFAULTS = {"balance.batches": True, "balance.alignment": 0.5}
# By the start of their names, the settings that shape an experiment's pool and test set.
EXPERIMENT_SETTINGS = ("data.pool_", "data.test_", "data.split_", "data.resplit", "data.exclude_")


@dataclasses.dataclass(frozen=True)
class ProjectManifest:
    """What labelling.json holds."""

    config: Config  # As stated, so that a later setting brings what follows from it.
    pixel_format: PixelFormat
    relative_source: str  # From the work directory, for when the two move together.
    embeddings: str = ""  # The user's own, likewise from the work directory if that can be.

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "ProjectManifest":
        config = update(Config(), stored["config"])
        pixel_format = PixelFormat.from_json(stored["pixel_format"])
        return cls(config, pixel_format, stored["relative_source"], stored.get("embeddings", ""))


class Workspace:
    """Creating one lists the data, checks the config, and stores both. It decodes no image."""

    def __init__(
        self, workdir: Workdir, request: Request, saving: Saving, embeddings: str | None = None
    ) -> None:
        """`embeddings` is a file of the user's own: None for the stored one, and "" for none."""
        self.workdir, self.saving = workdir, saving
        stored = _read_manifest(workdir)
        if stored is None and request.data is None and request.config is None:
            raise UserError(
                f"Nothing has been started in {workdir.path}. Name the images with --data."
            )
        earlier = _with_data_found(stored, workdir) if stored else None
        stated = stated_config(request, earlier)
        source = stated.data.source

        fill(config := copy.deepcopy(stated), PROJECT_DEFAULTS)
        self.config = resolve(config)
        self.initial_needs, self.needs = strategy_needs(self.config)
        self.encoder = learner_type(config).encoder(self.config)
        if self.encoder and not (earlier and earlier.data.source == source):
            data.refuse_two_kinds(source)
        self.items = _training_images(stated.data)
        _check_experiment_settings(stated, earlier or Config(), len(self.items))
        self.pixel_format = self._pixel_format(stored)
        if not self.encoder:
            decoded.require_images(self.items)
        # A learner is first trained after a batch has been labelled, which is late to fail.
        if self.items.has_images:
            learner_type(config).check(self.config, self.pixel_format)
        if embeddings is None and stored and stored.embeddings:
            embeddings = str(Path(workdir.path, stored.embeddings))
        embeddings = str(Path(embeddings).expanduser().resolve()) if embeddings else ""
        self._own = self.own_embeddings(embeddings, self.items)

        workdir.path.mkdir(parents=True, exist_ok=True)
        self.store = LabelStore(Path(workdir.labels), must_exist=stored is not None)
        if stored and stored.config.data.source != source:
            self._require_same_images(stored.config.data.source)
        paths = _relative(source, workdir), _relative(embeddings, workdir) or embeddings
        manifest = ProjectManifest(stated, self.pixel_format, *paths)
        on_disk = workdir.read_manifest(workdir.project_manifest, dict)
        if content_key(manifest_json(manifest)) != content_key(on_disk):
            write_manifest(workdir.project_manifest, manifest)

    @functools.cached_property
    def pool(self) -> Pool:
        """Embeds or decodes whatever is new."""
        files = data.prepare(self.items, self.pixel_format, self.encoder)
        identity.register_pool(self.store, files)
        labels, tower = self.store.labels(), None
        if self._takes_views and names.are_telling(labels.named, self.config, self.items, files):
            tower = image_tower(self.config)
        return Pool.of(embedded.with_views(self.items, files, tower, self._own), labels)

    def fit_of_words(self, words: str) -> np.ndarray:
        """How well the words fit each pool row. The first search embeds the pool with SigLIP."""
        if not self.can_search_words:
            raise UserError("Searching by words needs images, and `text.weights` in the config.")
        return self._texts.logits(self._text_view, [words])[:, 0]

    @property
    def can_search_words(self) -> bool:
        return bool(self.config.text.weights) and self.items.has_images

    @property
    def has_heat_maps(self) -> bool:
        return self._takes_views and bool(self.encoder and self.encoder.record_type)

    def own_embeddings(
        self, file: str | os.PathLike | None, items: Catalogue
    ) -> dict[str, np.ndarray] | None:
        if file and not self._takes_views:
            raise UserError(
                f"method={self.config.method} cannot take embeddings as a further view."
            )
        return own_embeddings.read(file, items) if file else None

    @property
    def _takes_views(self) -> bool:
        return learner_type(self.config).takes_views

    @functools.cached_property
    def _texts(self) -> TextEncoder:
        return TextEncoder(self.config.text.weights)

    @functools.cached_property
    def _text_view(self) -> np.ndarray:
        file_hashes, tower = np.array(self.pool.file_hashes), image_tower(self.config)
        return embedded.text_view(self.items, file_hashes, self.pixel_format, tower)

    @functools.cached_property
    def item_of_id(self) -> dict[str, int]:
        return self.items.rows_by_id()

    def file_hash(self, id: str) -> str:
        if id not in self.item_of_id:
            raise UserError(f"There is no image “{id}”.")
        return str(self.items.file_hashes[self.item_of_id[id]])

    def _pixel_format(self, stored: ProjectManifest | None) -> PixelFormat:
        """The stored one for as long as it suits the images, since a change means new work."""
        fresh = data.format_for(self.items, self.config.data, self.encoder)
        if stored is None:
            return fresh
        old = stored.pixel_format
        if stored.config.data.image_size == self.config.data.image_size and not self.encoder:
            fresh = fresh._replace(side=old.side, channels=max(fresh.channels, old.channels))
        deep = self.items.descriptions[pixels.has_depth(self.items.descriptions)]
        slack = SCALE_SLACK * (old.white - old.black)
        if np.all((deep["low"] >= old.black - slack) & (deep["high"] <= old.white + slack)):
            return fresh._replace(black=old.black, white=old.white)
        log.info("New images have set the intensity scale to %g to %g.", fresh.black, fresh.white)
        return fresh

    def _require_same_images(self, old_source: str) -> None:
        labels = self.store.labels()
        images = map(labels.image, self.items.file_hashes.tolist())
        ids = {answer.id for answer in labels.answers.values()}
        # A folder that has gone may live on in another form, under the same names.
        is_converted = not Path(old_source).exists() and not ids.isdisjoint(self.item_of_id)
        if labels.answers and not is_converted and labels.answers.keys().isdisjoint(images):
            raise UserError(
                f"{self.items.name} holds none of the images that were labelled in {old_source}. "
                "Name those with --data, classify others with `predict --inputs`, or use a new "
                "work directory."
            )


def _read_manifest(workdir: Workdir) -> ProjectManifest | None:
    if workdir.is_remote:
        raise UserError("Labels are kept in SQLite, which needs a work directory on a disk.")
    if workdir.run_manifest.exists():
        raise UserError(f"{workdir.path} holds an experiment. Label in another work directory.")
    return workdir.read_manifest(workdir.project_manifest, ProjectManifest.from_json)


def _with_data_found(stored: ProjectManifest, workdir: Workdir) -> Config:
    """Data that was moved or copied with the work directory is still its data."""
    config, beside = copy.deepcopy(stored.config), Path(workdir.path, stored.relative_source)
    if stored.relative_source and beside.exists():
        config.data.source = data.absolute(str(beside))
    return config


def _relative(source: str, workdir: Workdir) -> str:
    """The way from the work directory to the data, or "" if there is none."""
    try:
        return os.path.relpath(source, workdir.path) if Path(source).is_absolute() else ""
    except ValueError:  # On Windows they may be on two drives.
        return ""


def _check_experiment_settings(stated: Config, earlier: Config, images: int) -> None:
    size = stated.data.pool_size
    if size is not None and size < images and size != earlier.data.pool_size:
        raise UserError(
            f"data.pool_size is for experiments: a project takes all {images} images. "
            "graph.size limits how many of them the default learner's graph holds."
        )
    before, defaults = flatten(earlier), flatten(Config())
    unused = [
        name
        for name, value in flatten(stated).items()
        if name.startswith(EXPERIMENT_SETTINGS) and value not in (defaults[name], before[name])
    ]
    if unused:
        log.warning("Not used outside an experiment: %s.", ", ".join(unused))


def _training_images(settings: Data) -> Catalogue:
    items = data.open_catalogue(settings.source, settings=settings)
    if items.is_test.any():
        log.info("Leaving out the %d image(s) in its test part.", items.is_test.sum())
    return data.with_unicode_names(items.take(~items.is_test))
