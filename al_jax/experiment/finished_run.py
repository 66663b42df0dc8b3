"""What a finished round of an experiment left: its classifier, and the data that it saw."""

import dataclasses
import logging
import unicodedata
from typing import Any, NamedTuple

from al_jax import data, parallel
from al_jax.classifier import Classifier
from al_jax.engine import evaluation
from al_jax.engine.workdir import Workdir
from al_jax.errors import UserError, unknown
from al_jax.experiment.manifest import Manifest
from al_jax.learners import learner_type

log = logging.getLogger(__name__)


class FinishedRound(NamedTuple):
    manifest: Manifest
    classifier: Classifier
    record: dict[str, Any]  # Its `round` and `labels`.

    def classifier_with_reference(self, moved_to: str | None) -> Classifier:
        """With the run's data to hand, it can also tell how typical an image is."""
        try:
            return self.classifier.with_reference(dataset_of(self.manifest, moved_to).pool)
        except UserError as error:
            log.warning("Predictions will have no typicality. %s Name it with --data.", error)
            return self.classifier

    def evaluate(self, inputs: str | None, moved_to: str | None) -> dict[str, Any]:
        """The accuracy on other labelled `inputs`, or else on the run's test set."""
        manifest, classifier = self.manifest, self.classifier
        if not inputs:
            dataset = dataset_of(manifest, moved_to)
            probabilities = classifier.score(dataset.test)
            grades = evaluation.grade(probabilities, dataset.test_labels, manifest.classes)
            return {**self.record, "images": len(dataset.test), **grades}

        items, names = evaluation.labelled_inputs(classifier, inputs)
        # macOS stores accents apart from their letters.
        known = {unicodedata.normalize("NFC", name): name for name in manifest.classes}
        class_of_name = {}
        for name in names:
            if (composed := unicodedata.normalize("NFC", name)) not in known:
                raise unknown("class", name, manifest.classes)
            class_of_name[name] = known[composed]
        try:
            trained_on = dataset_of(manifest, moved_to).pool_pixel_hashes
        except UserError as error:
            log.warning("Cannot tell whether the run trained on these images. %s", error)
            trained_on = None
        return self.record | evaluation.grade_inputs(classifier, items, class_of_name, trained_on)


def restore(workdir: Workdir, manifest: Manifest, number: int | None) -> FinishedRound:
    """Round `number`, or else the last that has finished."""
    config = manifest.config
    if manifest.takes_images and learner_type(config).encoder(config):
        # The run did not keep its encoder, and what it kept is of no use on other weights.
        manifest.continued_with(config)
    saved = parallel.from_leader(lambda: _read(workdir, number))
    classifier = Classifier(
        config,
        manifest.classes,
        manifest.pixel_format,
        saved["arrays"],
        manifest.takes_images,
        parallel.devices_for(config.model, config.batch_size),
    )
    return FinishedRound(manifest, classifier, saved["record"])


def dataset_of(manifest: Manifest, moved_to: str | None) -> data.Dataset:
    """Refuses data that is not what the run was started with."""
    # Embeddings are cached by precision, and this process may be on other devices than the run's.
    precision = manifest.precision or manifest.config.precision
    config = dataclasses.replace(manifest.config, precision=precision)
    settings = dataclasses.replace(config.data, source=moved_to or config.data.source)
    encoder = learner_type(config).encoder(config)
    dataset = data.load(settings, encoder, manifest.pixel_format, manifest.split_version)
    manifest.require_same_data(data.absolute(settings.source), dataset.fingerprint)
    return dataset


def _read(workdir: Workdir, number: int | None) -> dict:
    from al_jax.engine.checkpoint import Checkpoints  # Orbax takes a second to import.

    kept = Checkpoints(workdir.rounds, read_only=True) if workdir.rounds.exists() else None
    if kept is None or not kept.numbers():
        raise UserError(f"The run in {workdir.path} has not finished a round yet.")
    last = max(kept.numbers())
    if number is not None and not 0 <= number <= last:
        raise UserError(f"There is no round {number}; the run has finished rounds 0 to {last}.")
    return kept.restore(last if number is None else number)
