"""Learns from a project's labels as they stand, and says what to ask next."""

import collections
import functools
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from al_jax.classifier import Classifier
from al_jax.errors import UserError, unknown
from al_jax.experiment.query import pick, scoring_seed
from al_jax.labels import audit, classes
from al_jax.learners.base import Learner
from al_jax.learners.graph import GraphLearner
from al_jax.progress import progress_bar
from al_jax.project.project import Project
from al_jax.vectors import most_similar, unit_rows


class Student:
    """Nothing is computed until it is asked for. Audit answers serve `accuracy` alone."""

    def __init__(self, project: Project, earlier: "Student | None" = None) -> None:
        """An `earlier` student of the same project lends the work that labels do not change."""
        self.project, self.config, self.pool = project, project.config, project.pool
        self.labels = project.store.labels()
        self.standing = self.pool.standing(self.labels)
        self.classes = self.standing.classes
        self._unsupervised: dict[str, Any] = earlier._unsupervised if earlier else {}
        self._scores: dict[str, np.ndarray] = {}

    @property
    def can_classify(self) -> bool:
        return len(self.classes) >= 2

    @functools.cached_property
    def learner(self) -> Learner:
        if not self.can_classify:
            raise UserError(
                f"Classifying needs labels of two or more classes, not {len(self.classes)}. "
                "Label a batch from `al_jax select`, and hand it back with --labels."
            )
        if not self.config.is_frozen:
            from al_jax.project import training  # Orbax takes a second to import.

            return training.trained(self.project, self.standing)
        taught = self.standing.taught
        learner = self._graph_learner().for_classes(len(self.classes))
        learner.set_labels(
            np.array(list(taught)), np.searchsorted(self.classes, [*taught.values()])
        )
        learner.fit()
        return learner

    def classifier(self) -> Classifier:
        takes_images, target = not self.project.items.source.is_embedded, self.project.pixel_format
        return Classifier(self.config, self.classes, target, self.learner.weights(), takes_images)

    def evidence(self, needs: Collection[str]) -> dict[str, np.ndarray]:
        if missing := frozenset(needs).difference(self._scores):
            seed, learner = scoring_seed(self.config, len(self.standing.taught)), self.learner
            with progress_bar("Scoring", len(self.pool), "image", delay=2) as bar:
                self._scores |= learner.score(self.pool.inputs, missing, seed, bar.update)
        return {name: self._scores[name] for name in needs}

    @property
    def probabilities(self) -> np.ndarray:
        return self.evidence(["probabilities"])["probabilities"]

    def queries(self, budget: int, pending: Sequence[int] = ()) -> list[int]:
        """The most useful pool rows to label after the `pending` ones, or as many as are left."""
        config, standing = self.config, self.standing
        rows = np.delete(np.arange(len(self.pool)), list(standing.audit))
        # A skipped image counts as labelled, so that its like is not asked for in its place.
        answered = [*standing.taught, *standing.skipped, *pending]
        budget = min(budget, int(np.isin(rows, answered, invert=True).sum()))
        if not budget:
            return []
        if self.can_classify:
            strategy, evidence = config.strategy, self.evidence(self.project.needs)
        else:
            strategy = config.initial
            evidence = {name: self._cold_embeddings() for name in self.project.initial_needs}
        if standing.audit:
            evidence = {name: values[rows] for name, values in evidence.items()}
        return pick(config, strategy, budget, rows, evidence, answered, len(standing.taught))

    def audit_queries(self, budget: int) -> list[int]:
        return list(self.pool.next_in_audit(self.standing))[:budget]

    def looks(self) -> np.ndarray:
        """Unit vectors whose inner products say how alike two images look."""
        if self.config.is_frozen:
            return self._graph_learner().unit_embeddings
        found = (
            self.evidence(["embeddings"])["embeddings"]
            if self.can_classify
            else self._cold_embeddings()
        )
        return unit_rows(found - found.mean(axis=0))

    def look_of(self, embedding: np.ndarray) -> np.ndarray:
        """As a row of `looks`, for a pretrained embedding from outside the pool."""
        return self._graph_learner().as_unit(embedding[None])[0]

    def like(self, look: np.ndarray, budget: int, excluded: Sequence[int] = ()) -> list[int]:
        return most_similar(self.looks() @ look, budget, [*self.standing.taken, *excluded])

    def more_of(self, typed: str, budget: int) -> list[int]:
        """The unlabelled rows that are likeliest to be of a class."""
        name = classes.Spellings(self.classes)(self.labels.current_name(classes.tidy(typed)))
        if not self.classes:
            raise UserError("No image is labelled yet.")
        if name not in self.classes:
            raise unknown("class", name, self.classes)
        return self.likeliest([name], budget)[name]

    def likeliest(self, names: Sequence[str], budget: int) -> dict[str, list[int]]:
        """As `more_of`, for each of these classes."""
        looks, examples = self.looks(), collections.defaultdict(list)
        for row, label in self.standing.taught.items():
            examples[label].append(row)
        means = np.array([looks[examples[name]].mean(axis=0) for name in names], looks.dtype)
        scores = means.reshape(len(names), looks.shape[1]) @ looks.T
        if self.can_classify:
            scores = self.probabilities.T[np.searchsorted(self.classes, names)] + 1e-3 * scores
        taken = self.standing.taken
        return {n: most_similar(row, budget, taken) for n, row in zip(names, scores, strict=True)}

    def accuracy(self) -> dict[str, Any]:
        answers = self.standing.audit
        if not (self.can_classify and any(answers.values())):
            return audit.estimate([], [], self.labels.classes)
        order, guesses = self.pool.audit_order(self.standing), self.probabilities.argmax(axis=1)
        return audit.estimate(
            [answers.get(row, "") for row in order],
            [self.classes[guess] for guess in guesses[order]],
            self.labels.classes,
        )

    def second_opinions(self) -> np.ndarray:
        """Probabilities for the taught rows, as far as possible without their own labels."""
        if isinstance(self.learner, GraphLearner):
            return self.learner.held_out
        return self.probabilities[list(self.standing.taught)]

    def _graph_learner(self) -> GraphLearner:
        if "learner" not in self._unsupervised:
            self._unsupervised["learner"] = GraphLearner(self.config, self.pool.inputs, 0)
        return self._unsupervised["learner"]

    def _cold_embeddings(self) -> np.ndarray:
        if self.config.is_frozen:
            found = self._graph_learner().score(self.pool.inputs, frozenset({"embeddings"}))
            return found["embeddings"]
        if "embeddings" not in self._unsupervised:
            from al_jax.project import training

            self._unsupervised["embeddings"] = training.cold_start(self.project)
        return self._unsupervised["embeddings"]
