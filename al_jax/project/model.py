"""What a project's labels teach as they stand, and which images to ask about next."""

import collections
import functools
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from al_jax.classifier import Classifier
from al_jax.data.images import Images
from al_jax.engine.plan import plan
from al_jax.engine.query import pick, scoring_seed
from al_jax.errors import UserError, unknown
from al_jax.learners import learner_type
from al_jax.learners.base import Learner
from al_jax.learners.typicality import Reference, reference
from al_jax.project import audit, classes, training
from al_jax.project.workspace import Workspace
from al_jax.utils.progress import progress_bar
from al_jax.utils.vectors import centre, most_similar, unit_rows

# Among images that are equally likely to be of a class, those nearest to its examples go first.
SIMILARITY_WEIGHT = 1e-3


class _BeforeLabels:
    """The work on a pool that labels do not change."""

    def __init__(self, workspace: Workspace) -> None:
        config, self._workspace = workspace.config, workspace
        planned_steps = plan(config)[-1].end
        self.learner = learner_type(config)(config, workspace.pool.inputs, 2, planned_steps)

    @functools.cached_property
    def embeddings(self) -> np.ndarray:
        return training.first_embeddings(self._workspace, self.learner)

    @functools.cached_property
    def similarity_vectors(self) -> np.ndarray:
        if "embeddings" in self.learner.gives_before_labels:
            return self.learner.similarity_vectors(self.learner.pool)
        return unit_rows(self.embeddings - centre(self.embeddings))


class Model:
    """For one version of the labels. Nothing is computed until it is asked for.

    Images are pool rows here. Audit answers serve `accuracy` alone.
    """

    def __init__(self, workspace: Workspace, earlier: "Model | None" = None) -> None:
        """An `earlier` model of the same workspace lends the work that labels do not change."""
        self.workspace, self.config, self.pool = workspace, workspace.config, workspace.pool
        self.labels = workspace.store.labels()
        self.pool_labels = self.pool.labelled_by(self.labels)
        self.classes = self.pool_labels.classes
        self._before_labels: _BeforeLabels = (
            earlier._before_labels if earlier else _BeforeLabels(workspace)
        )
        self._evidence: dict[str, np.ndarray] = {}

    @property
    def can_classify(self) -> bool:
        return len(self.classes) >= 2

    @functools.cached_property
    def learner(self) -> Learner:
        """Trained on the labels."""
        if not self.can_classify:
            raise UserError(
                f"Classifying needs labels of two or more classes, not {len(self.classes)}. "
                "Label a batch from `select`, and hand it back."
            )
        learner = self._before_labels.learner.for_classes(len(self.classes))
        training.train(self.workspace, learner, self.pool_labels)
        return learner

    def classifier(self) -> Classifier:
        pixel_format, takes_images = self.workspace.pixel_format, self.workspace.items.has_images
        weights = self.learner.weights()
        parts = self.config, self.classes, pixel_format, weights, takes_images
        return Classifier(*parts, reference=self._reference)

    @functools.cached_property
    def typicality(self) -> np.ndarray:
        return self._reference.typicality(self.learner.features(self.pool.inputs))

    @functools.cached_property
    def _reference(self) -> Reference:
        return reference(self.pool.inputs, self.learner.features)

    def heat_map(self, row: int) -> np.ndarray | None:
        if not self.can_classify:
            return self._before_labels.learner.heat_map(row, None)
        predicted = self.probabilities.argmax(axis=1)
        return self.learner.heat_map(row, predicted)

    def evidence(self, needs: Collection[str]) -> dict[str, np.ndarray]:
        """The learner's scores for the pool."""
        if missing := frozenset(needs).difference(self._evidence):
            seed, learner = scoring_seed(self.config, len(self.pool_labels.train)), self.learner
            with progress_bar("Scoring", len(self.pool), "image", delay=2) as bar:
                self._evidence |= learner.score(self.pool.inputs, missing, seed, bar.update)
        return {name: self._evidence[name] for name in needs}

    @property
    def probabilities(self) -> np.ndarray:
        return self.evidence(["probabilities"])["probabilities"]

    @functools.cached_property
    def similarity_vectors(self) -> np.ndarray:
        """Unit vectors whose inner products say how alike two images are."""
        untrained = self._before_labels
        if not self.can_classify or "embeddings" in untrained.learner.gives_before_labels:
            return untrained.similarity_vectors
        embeddings = self.evidence(["embeddings"])["embeddings"]
        return unit_rows(embeddings - centre(embeddings))

    def queries(self, budget: int, pending: Sequence[int] = ()) -> list[int]:
        """The most useful rows to label after the `pending` ones, or as many as are left."""
        config, pool_labels = self.config, self.pool_labels
        rows = np.delete(np.arange(len(self.pool)), list(pool_labels.audit))
        # A skipped image counts as labelled, so that its like is not asked for in its place.
        excluded = [*pool_labels.skipped, *pending]
        free = np.isin(rows, [*pool_labels.train, *excluded], invert=True)
        if not (budget := min(budget, int(free.sum()))):
            return []
        if self.can_classify:
            strategy, evidence = config.strategy, self.evidence(self.workspace.needs)
        else:
            strategy = config.initial
            evidence = {}
            if self.workspace.initial_needs:
                evidence["embeddings"] = self._first_embeddings()
        if pool_labels.audit:
            evidence = {name: values[rows] for name, values in evidence.items()}
        return pick(config, strategy, budget, rows, evidence, pool_labels.numbered(), excluded)

    def _first_embeddings(self) -> np.ndarray:
        """Before there are two classes, labels of one can still show which views to look in."""
        untrained = self._before_labels
        if not (self.classes and untrained.learner.takes_views):
            return untrained.embeddings
        learner = untrained.learner.for_classes(1)
        training.train(self.workspace, learner, self.pool_labels)
        return learner.score(learner.pool, {"embeddings"})["embeddings"]

    def audit_queries(self, budget: int) -> list[int]:
        return list(self.pool.next_in_audit(self.pool_labels))[:budget]

    def like_row(self, row: int, budget: int) -> list[int]:
        """The unlabelled rows that are most similar to one of the pool."""
        similarities = self.similarity_vectors @ self.similarity_vectors[row]
        return most_similar(similarities, budget, [*self.pool_labels.unavailable, row])

    def like_input(self, example: Images, budget: int) -> list[int]:
        """The same for a learner's input from outside the pool."""
        (vector,) = self._before_labels.learner.similarity_vectors(example)
        return most_similar(self.similarity_vectors @ vector, budget, self.pool_labels.unavailable)

    def like_words(self, words: str, budget: int) -> list[int]:
        fit = self.workspace.fit_of_words(words)
        return most_similar(fit, budget, self.pool_labels.unavailable)

    def more_of(self, typed: str, budget: int) -> list[int]:
        """The unlabelled rows that are likeliest to be of a class."""
        name = classes.Spellings(self.classes)(self.labels.current_name(classes.tidy(typed)))
        if not self.classes:
            raise UserError("No image is labelled yet.")
        if name in self.labels.named and name not in self.classes:
            raise UserError(f"No image is labelled {name!r} yet.")
        if name not in self.classes:
            raise unknown("class", name, self.classes)
        return self.likeliest([name], budget)[name]

    def likeliest(self, names: Sequence[str], budget: int) -> dict[str, list[int]]:
        """As `more_of`, for each of these classes."""
        vectors, examples = self.similarity_vectors, collections.defaultdict(list)
        for row, label in self.pool_labels.train.items():
            examples[label].append(row)
        means = np.zeros((len(names), vectors.shape[1]), vectors.dtype)
        for place, name in enumerate(names):
            if examples[name]:
                means[place] = vectors[examples[name]].mean(axis=0)
        scores = means @ vectors.T
        if self.can_classify:
            columns = np.searchsorted(self.classes, names)
            scores = self.probabilities.T[columns] + SIMILARITY_WEIGHT * scores
        unavailable = self.pool_labels.unavailable
        return {
            name: most_similar(of_class, budget, unavailable)
            for name, of_class in zip(names, scores, strict=True)
        }

    def accuracy(self) -> dict[str, Any]:
        """The audit's estimate."""
        answers = self.pool_labels.audit
        if not (self.can_classify and any(answers.values())):
            return audit.estimate([], [], self.labels.classes)
        order = self.pool.audit_order(self.pool_labels)
        predicted = self.probabilities.argmax(axis=1)[order]
        return audit.estimate(
            [answers.get(row, "") for row in order],
            [self.classes[column] for column in predicted],
            self.labels.classes,
        )

    def doubts(self) -> dict[int, tuple[str, float]]:
        """For each labelled row: the class that the other labels suggest, and its lead."""
        numbers = self.pool_labels.numbered()
        held_out = self.learner.held_out_probabilities(np.array(list(numbers), int))
        leads = held_out.max(axis=1) - held_out[np.arange(len(numbers)), list(numbers.values())]
        return {
            row: (self.classes[column], lead)
            for row, column, lead in zip(
                numbers, held_out.argmax(axis=1), leads.tolist(), strict=True
            )
        }
