"""`al_jax.Project`: all that can be done with a folder of images and a person's labels."""

import logging
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from al_jax import data as sources
from al_jax.classifier import Classifier, Scores, export_folder
from al_jax.config import Config
from al_jax.data.catalogue import Catalogue
from al_jax.engine import evaluation
from al_jax.engine.recipe import Request, globs
from al_jax.engine.training import Saving
from al_jax.engine.workdir import Workdir
from al_jax.errors import UserError
from al_jax.project import changes, classes, identity
from al_jax.project.classes import SKIP, named_ahead
from al_jax.project.model import Model
from al_jax.project.sheets import intake, origins, outgoing, reading, writing
from al_jax.project.sheets.intake import LabelChanges
from al_jax.project.sheets.matching import Names
from al_jax.project.sheets.outgoing import PredictionRow
from al_jax.project.sheets.sheet import Hints, Sheet
from al_jax.project.state import PAGE, RENAME, UNDO, Answer
from al_jax.project.store import Record
from al_jax.project.workspace import Workspace

log = logging.getLogger(__name__)
PathLike = str | os.PathLike
# A path, a file's name or a row's number. A slip in one must not start a search by words.
MEANT_AS_ID = re.compile(r"[/\\]|\.\w{2,4}$|^[\d\s]*$")


class Conflict(UserError):
    """An image has been given another label than the one that an answer was to replace."""

    def __init__(self, label: str) -> None:
        super().__init__(f"This was answered “{label}” elsewhere. Answer again to replace that.")
        self.label = label


class Summary(NamedTuple):
    """Counts of distinct images."""

    images: int
    labelled: int  # Those whose labels teach the model.
    skipped: int
    audited: int
    awaiting_audit: int  # Reserved for the audit, and not answered yet.
    classes: list[str]


class Project:
    """A set of images, the labels that they have been given so far, and the model that these teach.

    Everything is kept in the work directory, which the `al_jax` commands and the labelling page
    may use at the same time. The data is listed once: open the project again to see new files. The
    first method that needs the images embeds them, which takes a while for a large folder.

    Args:
      workdir: The project's folder. It is made if it does not exist.
      data: A folder of images, or an `.npz` or `.npy` file. It is remembered, as are the next two.
      config: A `Config`, a bundled one's name or a file. The default is "pretrained".
      settings: Changes to the config by dotted name, such as `{"graph.neighbours": 20}`.
      exclude: Globs of files or folders to leave out, such as `["*_mask.png"]`. They add to the
        remembered ones, and "" forgets those.
      classes: Their names, ahead of any label. Where they tell the images apart, they give
        predictions at once, and add to what labels teach. They are remembered.
      embeddings: An `.npz` with `ids` and `embeddings` from your own encoder, as one more view of
        the images. Its path is remembered, and "" forgets it.
      checkpoint_seconds: The time between checkpoints, if a network is trained.
      handle_signals: While a network trains, save and raise `Interrupted` on SIGTERM or Ctrl-C.
        Only for the main thread.

    Raises:
      ValueError: Here and in every method, for input that cannot be used. The message says why.

    Example:
      >>> work = al_jax.Project("work", data="photos")
      >>> ids = work.select(20)
      >>> work.add_labels({id: ask_someone(id) for id in ids})
      >>> for row in work.predict():
      ...     print(row.id, row.label, row.confidence)
    """

    def __init__(
        self,
        workdir: PathLike,
        data: PathLike | None = None,
        config: PathLike | Config | None = None,
        settings: Mapping[str, Any] | None = None,
        *,
        exclude: Sequence[str] = (),
        classes: Iterable[str] | None = None,
        embeddings: PathLike | None = None,
        checkpoint_seconds: float = 300,
        handle_signals: bool = False,
    ) -> None:
        request, saving = (
            Request(config, data, settings or {}, globs(exclude)),
            Saving(checkpoint_seconds, handle_signals),
        )
        own = None if embeddings is None else os.fspath(embeddings)
        self.workspace = Workspace(Workdir(workdir), request, saving, own)
        self._store = self.workspace.store
        if classes is not None:
            with self._store.transaction() as labels:
                known = (name for name in labels.classes if labels.counts[name])
                self._store.name_classes(named_ahead(classes, known))
        self._model: Model | None = None
        self._has_reported_changes = False

    # Labels.

    @property
    def labels(self) -> dict[str, str]:
        """The answer for each file that has one, by id. Audit answers are among them."""
        files, labels = self.workspace.pool.files, self._store.labels()
        pairs = zip(files.ids.astype(str).tolist(), files.file_hashes.tolist(), strict=True)
        return {id: label for id, file_hash in pairs if (label := labels.label(file_hash))}

    def summary(self) -> Summary:
        """How many images there are, and how many of them have an answer of each kind."""
        pool = self.workspace.pool
        given = pool.labelled_by(self._store.labels())
        counts = len(given.train), len(given.skipped), given.audited, given.awaiting_audit
        return Summary(len(pool), *counts, given.classes)

    def add_labels(
        self, *labels: Mapping[Any, Any] | PathLike, column: str | None = None
    ) -> LabelChanges:
        """Stores answers. Each argument is taken whole or not at all, in the order given.

        Args:
          labels: A class name for each id, or the path of a sheet, a Label Studio export or a
            folder of class folders. "?" skips an image, and None or "" is no answer.
          column: The column or Label Studio control that has the class, if that is not clear.

        Returns:
          What changed: the `added` and `corrected` labels by id, and the `new_classes`.
        """
        sheets, total = self.check_labels(*labels, column=column), LabelChanges({}, {}, [])
        workspace, _ = self.workspace, self.workspace.pool  # Pixels tell which files are one image.
        for sheet in sheets:
            if sheet.files:
                identity.register_copies(self._store, sheet.files, workspace.pixel_format)
            total = total.then(intake.take_in(sheet, workspace.items, self._store))
        self._report_changed_files()
        return total

    def check_labels(
        self, *labels: Mapping[Any, Any] | PathLike, column: str | None = None
    ) -> list[Sheet]:
        """Reads what `add_labels` takes and refuses unknown ids, with no wait for any embedding."""
        names = Names(self.workspace.items, self._store.files, self._store.labels().image)
        hints = Hints(names, column, self.workspace.config.data)
        sheets = [
            reading.from_mapping(each)
            if isinstance(each, Mapping)
            else reading.read_answers(each, hints)
            for each in labels
        ]
        for sheet in sheets:
            if not sheet.files:
                origins.traced(sheet, self.workspace.items, self._store)
        return sheets

    def answer(
        self,
        id: str,
        label: str,
        *,
        replaces: str = "",
        audit: bool = False,
        is_new_class: bool = False,
        by: str = "",
    ) -> int | None:
        """Stores one answer that can be undone, as an interactive tool needs.

        Args:
          id: The image's exact id.
          label: A class name, or "?". Giving the present label again confirms it.
          replaces: The label that the person was shown, if the image had one.
          audit: The image was drawn for the audit.
          is_new_class: `label` means a new class, even if a renamed one once had that name.
          by: Names the tab or tool, so that each can undo its own answers.

        Returns:
          A number for `undo`, or None if this very answer had been stored already.

        Raises:
          Conflict: The image has another label than `replaces` by now.
        """
        file_hash, label = self.workspace.file_hash(id), classes.tidy(label)
        if not label:
            raise UserError("A class needs a name.")
        with self._store.transaction() as labels:
            label = label if is_new_class else labels.current_name(label)
            before = labels.label(file_hash)
            if before and before != labels.current_name(replaces):
                if classes.same(before, label):
                    return None
                raise Conflict(before)
            # An image that has taught the model can no longer measure it.
            return self._store.add([Answer(file_hash, id, label, audit and not before)], PAGE, by)

    def rename_class(self, old: str, new: str, *, by: str = "") -> int:
        """Renames a class, or merges it into another that has the `new` name.

        Returns:
          A number for `undo`.
        """
        if (name := classes.tidy(new)) in ("", SKIP):
            raise UserError(f"“{new}” cannot be the name of a class.")
        with self._store.transaction() as labels:
            if old not in labels.classes:
                raise UserError(f"There is no class “{old}”.")
            if not labels.counts[old]:
                raise UserError(f"“{old}” has no label yet. Change it in --classes.")
            renamed = [a._replace(label=name) for a in labels.answers.values() if a.label == old]
            return self._store.add(renamed, RENAME, by)

    def undo(self, action: int) -> None:
        """Undoes an `answer` or a `rename_class`, unless that has been done already."""
        with self._store.transaction() as labels:
            if action in labels.undoable:
                if not (reversal := labels.reversal(action)):
                    raise UserError("That answer has been changed since, so it was not undone.")
                self._store.add(reversal, UNDO, undoes=action)

    # Questions.

    def select(
        self,
        budget: int,
        *,
        audit: bool = False,
        like: PathLike | None = None,
        more: str | None = None,
        out: PathLike | None = None,
    ) -> list[str]:
        """Chooses images to label. Without new labels, the same call gives the same ones.

        Args:
          budget: How many. There are fewer only if no others are left.
          audit: Draw them at random. Their labels will measure accuracy, and never teach.
          like: Take those most like this: an id, the path of any image file, or some words.
          more: Take those likeliest to be of this class.
          out: Also write them to a `.csv` or `.xlsx` sheet, or for Label Studio to a `.json` file.

        Returns:
          Their ids, the most useful first.
        """
        if sum([audit, like is not None, more is not None]) > 1:
            raise UserError("Give only one of audit, like and more.")
        if isinstance(budget, bool) or not hasattr(budget, "__index__") or budget < 1:
            raise UserError(f"The budget must be a whole number from 1 up, not {budget!r}.")
        path = self._free_path(out, ".csv", ".xlsx", ".json")
        model = self.model()
        if audit:
            rows = model.audit_queries(budget)
        elif like is not None:
            rows = self._like(os.fspath(like), budget)
        elif more is not None:
            rows = model.more_of(more, budget)
        else:
            rows = model.queries(budget)
        outgoing.ask("audit" if audit else "queries", rows, path, self.workspace)
        return [model.pool.ids[row] for row in rows]

    def release_audit(self) -> int:
        """Returns the audit's unanswered images to the pool, and says how many they are."""
        with self._store.transaction() as labels:
            unanswered = sorted(labels.reserved - labels.answers.keys())
            self._store.add_record(Record("released", "", {image: image for image in unanswered}))
        return len(unanswered)

    # Results.

    def predict(
        self,
        inputs: PathLike | None = None,
        *,
        out: PathLike | None = None,
        embeddings: PathLike | None = None,
    ) -> list[PredictionRow]:
        """Classifies every file of the project.

        Args:
          inputs: Classify these instead: a folder, an image file, an `.npz` or an `.npy`.
          out: Also write a `.csv` file, in which labels can be corrected for `add_labels`.
          embeddings: Your own for the `inputs`, if the project has such embeddings.

        Returns:
          A row with `id`, `label`, `confidence`, `source` and `typicality` for each file. `source`
          is "given" for a person's label, and otherwise "model". `typicality` is the share of the
          project's images that are at least as unusual: near 0, the image is unlike any of them.
        """
        path = self._free_path(out, ".csv")
        items = (
            None
            if inputs is None
            else sources.open_unlabelled_inputs(os.fspath(inputs), self.workspace.config.data)
        )
        own, model = self._own_embeddings(embeddings, items), self.model()
        if items is None:
            rows = model.pool.row_of_file
            scores = Scores(model.probabilities[rows], model.typicality[rows])
            predicted = outgoing.predicted(model.pool.files, scores, model.classes)
            predicted = outgoing.with_given(predicted, model.labels)
        else:
            predicted = outgoing.predicted(*model.classifier().classify(items, own), model.classes)
        if path:
            render = outgoing.predictions_csv(predicted)
            outgoing.write("predictions", predicted, render, path, self.workspace)
        return outgoing.prediction_rows(predicted)

    def evaluate(
        self, inputs: PathLike | None = None, *, embeddings: PathLike | None = None
    ) -> dict[str, Any]:
        """Measures accuracy on the audit's answers.

        Args:
          inputs: Measure on these labelled images instead: on their test part, if they have one.
          embeddings: As for `predict`.

        Returns:
          What `al_jax eval` prints. For the audit: `accuracy` (None if there is no audit answer),
          its 95% `interval`, and `recall` by class.
        """
        model = self.model()
        rows = list(model.pool_labels.train)
        if inputs is None:
            self._own_embeddings(embeddings, None)
            return {"labels": len(rows), **model.accuracy()}
        classifier, spelling = model.classifier(), classes.Spellings(model.classes)
        items, names = evaluation.labelled_inputs(classifier, os.fspath(inputs))
        class_of_name = {n: spelling(model.labels.current_name(classes.tidy(n))) for n in names}
        trained_on = model.pool.pixel_hashes[rows]
        own = self._own_embeddings(embeddings, items)
        grades = evaluation.grade_inputs(classifier, items, class_of_name, trained_on, own)
        return {"labels": len(rows), **grades}

    def view_weights(self) -> dict[str, float]:
        """How much each view of the images counts in the model. The weights add up to 1."""
        return self.model().learner.view_weights()

    def heat_map(self, id: str) -> np.ndarray:
        """Where in an image the evidence for its predicted class lies.

        Returns:
          A square of patches over the whole image, from 0 to 1. Until there are two classes, it
          shows what is rare in the pool.
        """
        model = self.model()
        row = model.pool.row_of_image.get(model.labels.image(self.workspace.file_hash(id)))
        if row is None or (heat := model.heat_map(row)) is None:
            raise UserError("A heat map needs a readable image, and the views of DINOv2.")
        return heat

    def classifier(self) -> Classifier:
        """The model as `al_jax.load` would give it after an `export`."""
        return self.model().classifier()

    def export(self, out: PathLike) -> Classifier:
        """Writes a folder for `al_jax.load`, which needs no work directory and no network."""
        folder = export_folder(out)
        classifier = self.classifier()
        classifier.save(folder)
        return classifier

    def model(self) -> Model:
        """What the labels teach as they stand, by pool row. It is not yet a stable interface."""
        _ = self.workspace.pool
        if not self._has_reported_changes:
            self._report_changed_files()
        if self._model is None or self._model.labels.version != self._store.labels().version:
            self._model = Model(self.workspace, self._model)
        return self._model

    def _report_changed_files(self) -> None:
        changes.report(self.workspace)
        self._has_reported_changes = True

    def _own_embeddings(
        self, file: PathLike | None, inputs: Catalogue | None
    ) -> dict[str, np.ndarray] | None:
        if inputs is not None:
            return self.workspace.own_embeddings(file, inputs)
        if file is not None:
            raise UserError("These embeddings are for `inputs`. A project's own go to `Project`.")
        return None

    def _free_path(self, out: PathLike | None, *suffixes: str) -> Path | None:
        """Refuses an `out` that cannot be written before any work is done for it."""
        if out is None:
            return None
        path = writing.destination(out, *suffixes)
        _ = self.workspace.pool
        writing.require_taken_in(path, self.workspace.items, self._store)
        return path

    def _like(self, example: str, budget: int) -> list[int]:
        workspace, model = self.workspace, self.model()
        names, outside = Names(workspace.items), None
        try:
            file_hash = names.file_hash(names.find(example, loosely=False))
        except UserError:
            if not Path(example).expanduser().is_file():
                if MEANT_AS_ID.search(example) or not workspace.can_search_words:
                    raise
                log.info("Searching by words, since %r is no id and no file.", example)
                return model.like_words(example, budget)
            outside = sources.open_inputs(example, settings=workspace.config.data)
            file_hash = outside.file_hashes[0]
        if (row := model.pool.row_of_image.get(model.labels.image(file_hash))) is not None:
            return model.like_row(row, budget)
        if outside is None or not workspace.items.has_images:
            raise UserError(f"With this data, {example} must be a readable image in it.")
        prepared = sources.prepare(outside, workspace.pixel_format, workspace.encoder)
        return model.like_input(prepared.images, budget)
