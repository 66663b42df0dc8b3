"""The cold start, and then in turn: ask the oracle, learn, evaluate, select.

Every part checks the history for whether it is done, so a resumed run walks the same code.
"""

import copy
import logging
from typing import Any

import numpy as np

from al_jax import parallel
from al_jax.data import Dataset
from al_jax.engine.checkpoint import Checkpoints
from al_jax.engine.cold_start import ColdStart
from al_jax.engine.evaluation import grade
from al_jax.engine.plan import Round, plan
from al_jax.engine.query import pick, scoring_seed, strategy_needs
from al_jax.engine.training import Saving, Training
from al_jax.engine.workdir import Workdir
from al_jax.errors import UserError
from al_jax.experiment.history import History
from al_jax.experiment.manifest import Manifest
from al_jax.experiment.oracle import HiddenLabels, grade_pseudo_labels
from al_jax.learners import learner_type
from al_jax.utils.files import write_json

log = logging.getLogger(__name__)


class Experiment:
    """Creating one refuses a recipe that cannot run, and writes nothing."""

    def __init__(self, manifest: Manifest, dataset: Dataset, workdir: Workdir, saving: Saving):
        self.config = config = manifest.config
        self.manifest, self.dataset, self.workdir, self.saving = manifest, dataset, workdir, saving
        if sum(config.budgets) > len(dataset.pool):
            raise UserError(
                f"The budgets add up to {sum(config.budgets)} labels, "
                f"but the pool has {len(dataset.pool)} images."
            )
        self.initial_needs, self.needs = strategy_needs(config)
        self.learner = learner_type(config)(
            config, dataset.pool, len(dataset.classes), manifest.planned_steps
        )
        self._cold_start().check(bool(self.initial_needs))
        self.rounds = plan(config)
        self.oracle = HiddenLabels(dataset.pool_labels)
        self.history = History()

    def run(self) -> list[dict[str, Any]]:
        """Starts or resumes, and returns the rounds of results.json."""
        folders = self.workdir.checkpoints, self.workdir.tensorboard
        with Training(self.learner, *folders, self.saving, self._record) as self.training:
            self._start()
            if remaining := self.rounds[len(self.history.rounds) :]:
                self._tell_labels()
            for current in remaining:
                self._run_round(current)
        return self.history.rounds

    def _cold_start(self) -> ColdStart:
        fingerprint = self.dataset.pool_fingerprint
        return ColdStart(self.learner, fingerprint, self.workdir.tensorboard, self.saving)

    def _start(self) -> None:
        if record := self.training.restore():
            self.history = History(**record)
            if len(self.history.rounds) == len(self.rounds):
                log.info("This run has already finished.")
            else:
                log.info("Resuming at step %d.", self.learner.step)
        elif parallel.from_leader(self.workdir.results.exists):
            raise UserError(
                f"{self.workdir.path} has results, but its checkpoints are gone. "
                "Restore them, or start again in a new work directory."
            )
        else:
            cold_start, folder = self._cold_start(), self.workdir.pretraining
            evidence = {name: cold_start.embeddings(folder) for name in self.initial_needs}
            rows = np.arange(len(self.dataset.pool))
            self._pick(self.config.initial, self.config.budgets[0], rows, evidence)
            self.learner.initialise(cold_start.backbone(folder))
            self.training.save(wait=True)
        self._write_results()

    def _run_round(self, current: Round) -> None:
        evaluations, last_step = current.evaluates_at(self.config.eval_every), self.rounds[-1].end
        for stage in current.stages:
            if (budget := stage.labels - len(self.history.selected)) > 0:
                self._query(budget)
            while evaluations and evaluations[0] <= stage.end:
                step = evaluations.pop(0)
                self.training.train(step, last_step)
                if not self.history.has_evaluated(step):
                    self._evaluate()
            self.training.train(stage.end, last_step)
        self._close(current)

    def _query(self, budget: int) -> None:
        selected = self.history.selected
        rows, probabilities = self.learner.recent_guesses()
        evidence = {"probabilities": probabilities}
        if self.needs != {"probabilities"} or np.isin(rows, selected, invert=True).sum() < budget:
            pool, seed = self.dataset.pool, scoring_seed(self.config, len(selected))
            rows = np.arange(len(pool))
            evidence = self.training.score("Scoring", pool, self.needs, seed) if self.needs else {}
        self._pick(self.config.strategy, budget, rows, evidence)
        self._tell_labels()
        if not self.learner.schedule(self.config).query_every:
            self.training.save()

    def _pick(self, strategy: str, budget: int, rows: np.ndarray, evidence: dict) -> None:
        selected = self.history.selected
        labels = dict(zip(selected, self.oracle(np.array(selected, int)).tolist(), strict=True))
        selected += parallel.from_leader(
            lambda: pick(self.config, strategy, budget, rows, evidence, labels)
        )

    def _tell_labels(self) -> None:
        rows = np.array(self.history.selected)
        self.learner.set_labels(rows, self.oracle(rows))

    def _evaluate(self) -> None:
        scores = self.training.score("Evaluating", self.dataset.test, {"probabilities"})
        grades = grade(scores["probabilities"], self.dataset.test_labels, self.dataset.classes)
        rows, pseudo_labels = self.learner.pseudo_labels()
        unlabelled = np.isin(rows, self.history.selected, invert=True)
        grades |= grade_pseudo_labels(pseudo_labels[unlabelled], self.oracle(rows[unlabelled]))
        self.history.add_evaluation(self.learner.step, grades)
        curves = {name: value for name, value in grades.items() if isinstance(value, float)}
        self.training.plot(curves | {"labels": len(self.history.selected)})

    def _close(self, current: Round) -> None:
        """Writes in an order that never lets results.json name a round that is not on disk."""
        ids = self.dataset.pool_ids[self.history.selected].tolist()
        self.history.close_round(current, ids, self.config.eval_window)
        result = self.history.rounds[-1]
        parallel.from_leader(lambda: self._keep_weights(result["round"]))
        self.training.save(wait=True)
        self._write_results()
        log.info("Round %d: %d labels, %.2f%%", result["round"], len(ids), 100 * result["accuracy"])

    def _keep_weights(self, number: int) -> None:
        variables, kept = self.learner.weights(), Checkpoints(self.workdir.rounds)
        kept.save(variables, {"round": number, "labels": len(self.history.selected)}, number)
        kept.wait()

    def _record(self) -> dict:
        return copy.deepcopy(vars(self.history))

    def _write_results(self) -> None:
        if parallel.is_leader():
            results = {**self.manifest.summary(), "rounds": self.history.rounds}
            write_json(self.workdir.results, results)
