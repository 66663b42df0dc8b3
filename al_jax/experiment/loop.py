"""Cold start, then: ask the oracle, learn, evaluate, select.

Every part checks the history for whether it is done, so a resumed run walks the same code.
"""

import contextlib
import copy
import logging
from typing import Any

import numpy as np

from al_jax import parallel
from al_jax.checkpoint import Checkpoints
from al_jax.data import Dataset
from al_jax.errors import UserError
from al_jax.experiment.cold_start import ColdStart
from al_jax.experiment.history import History
from al_jax.experiment.manifest import Manifest
from al_jax.experiment.monitor import Monitor, scoring
from al_jax.experiment.oracle import HiddenLabels, grade, grade_pseudo_labels
from al_jax.experiment.plan import Round, plan
from al_jax.experiment.query import pick, scoring_seed, strategy_needs
from al_jax.experiment.saver import Saver
from al_jax.experiment.workdir import Workdir
from al_jax.learners import make_learner

log = logging.getLogger(__name__)


class Experiment:
    """Creating one refuses a recipe that cannot run, and writes nothing."""

    def __init__(
        self, manifest: Manifest, dataset: Dataset, workdir: Workdir, checkpoint_seconds: float
    ) -> None:
        self.config = config = manifest.config
        self.manifest, self.dataset, self.workdir = manifest, dataset, workdir
        self.checkpoint_seconds = checkpoint_seconds
        if sum(config.budgets) > len(dataset.pool):
            raise UserError(
                f"The budgets add up to {sum(config.budgets)} labels, "
                f"but the pool has {len(dataset.pool)} images."
            )
        initial_needs, self.needs = strategy_needs(config)
        devices, pool = parallel.devices_for(config.model, config.batch_size), dataset.pool
        self.cold_start = None
        if (initial_needs or config.pretrain.warm_start) and not config.is_frozen:
            self.cold_start = ColdStart(config, pool, dataset.pool_fingerprint)
        self.learner = make_learner(
            config, pool, len(dataset.classes), manifest.planned_steps, devices
        )
        self.oracle = HiddenLabels(dataset.pool_labels)
        self.history = History()

    def run(self) -> list[dict[str, Any]]:
        """Starts or resumes, and returns the rounds of results.json."""
        rounds = plan(self.config)
        self.saver = Saver(self.workdir.checkpoints, self._snapshot, self.checkpoint_seconds)
        with self.saver:
            self._start()
            if len(self.history.rounds) < len(rounds):
                self._tell_labels()
                self.monitor = Monitor(
                    self.learner, rounds[-1].end, self.saver, self.workdir.tensorboard
                )
                with contextlib.closing(self.monitor):
                    for current in rounds[len(self.history.rounds) :]:
                        self._run_round(current)
        return self.history.rounds

    def _start(self) -> None:
        if found := self.saver.restore():
            self.learner.restore(found["arrays"])
            self.history = History(**found["record"])
            if len(self.history.rounds) == len(self.config.budgets):
                log.info("This run has already finished.")
            else:
                log.info("Resuming at step %d.", self.learner.step)
        elif parallel.from_leader(self.workdir.results.exists):
            raise UserError(
                f"{self.workdir.path} has results, but its checkpoints are gone. "
                "Restore them, or start again in a new work directory."
            )
        else:
            evidence, backbone = self._before_any_label()
            rows = np.arange(len(self.dataset.pool))
            self._pick(self.config.initial, self.config.budgets[0], rows, evidence)
            self.learner.initialise(backbone)
            self.saver.save()
            self.saver.wait()
        self._write_results()

    def _before_any_label(self) -> tuple[dict, dict | None]:
        """The evidence for the first picks, and any backbone for the learner to begin from."""
        if self.config.is_frozen:
            return self.learner.score(self.dataset.pool, frozenset({"embeddings"})), None
        if not self.cold_start:
            return {}, None
        folders = self.workdir.pretraining, self.workdir.tensorboard / "pretraining"
        embeddings, backbone = self.cold_start.run(*folders, self.checkpoint_seconds)
        self.cold_start = None  # Frees its device memory.
        return {"embeddings": embeddings}, backbone

    def _run_round(self, current: Round) -> None:
        evaluations = current.evaluates_at(self.config.eval_every)
        for stage in current.stages:
            if (budget := stage.labels - len(self.history.selected)) > 0:
                self._query(budget)
            while evaluations and evaluations[0] <= stage.end:
                step = evaluations.pop(0)
                self.monitor.train(step)
                if not self.history.has_evaluated(step):
                    self._evaluate()
            self.monitor.train(stage.end)
        self._close(current)

    def _query(self, budget: int) -> None:
        rows, guesses = self.learner.recent_guesses()
        evidence, selected = {"probabilities": guesses}, self.history.selected
        if self.needs != {"probabilities"} or np.isin(rows, selected, invert=True).sum() < budget:
            pool, seed = self.dataset.pool, scoring_seed(self.config, len(selected))
            rows, evidence = np.arange(len(pool)), {}
            if self.needs:
                with scoring("Scoring", len(pool), self.saver) as on_batch:
                    evidence = self.learner.score(pool, self.needs, seed, on_batch)
        self._pick(self.config.strategy, budget, rows, evidence)
        self._tell_labels()
        if not self.config.query_every:
            self.saver.save()

    def _pick(self, strategy: str, budget: int, rows: np.ndarray, evidence: dict) -> None:
        selected = self.history.selected
        selected += parallel.from_leader(
            lambda: pick(self.config, strategy, budget, rows, evidence, selected, len(selected))
        )

    def _tell_labels(self) -> None:
        rows = np.array(self.history.selected)
        self.learner.set_labels(rows, self.oracle(rows))

    def _evaluate(self) -> None:
        test = self.dataset.test
        with scoring("Evaluating", len(test), self.saver) as on_batch:
            found = self.learner.score(test, frozenset({"probabilities"}), 0, on_batch)
        grades = grade(found["probabilities"], self.dataset.test_labels, self.dataset.classes)
        rows, taught = self.learner.pseudo_labels()
        unlabelled = np.isin(rows, self.history.selected, invert=True)
        grades |= grade_pseudo_labels(taught[unlabelled], self.oracle(rows[unlabelled]))
        self.history.add_evaluation(self.learner.step, grades)
        curves = {name: value for name, value in grades.items() if isinstance(value, float)}
        self.monitor.plot(curves | {"labels": len(self.history.selected)})

    def _close(self, current: Round) -> None:
        """Writes in an order that never lets results.json name a round that is not on disk."""
        ids = self.dataset.pool_ids[self.history.selected].tolist()
        self.history.close_round(current, ids, self.config.eval_window)
        result = self.history.rounds[-1]
        parallel.from_leader(lambda: self._keep_weights(result["round"]))
        self.saver.save()
        self.saver.wait()
        self._write_results()
        log.info("Round %d: %d labels, %.2f%%", result["round"], len(ids), 100 * result["accuracy"])

    def _keep_weights(self, number: int) -> None:
        variables, kept = self.learner.weights(), Checkpoints(self.workdir.rounds)
        kept.save(variables, {"round": number, "labels": len(self.history.selected)}, number)
        kept.wait()

    def _snapshot(self) -> tuple[dict, dict]:
        return self.learner.snapshot(), copy.deepcopy(vars(self.history))

    def _write_results(self) -> None:
        if parallel.is_leader():
            self.workdir.write_results({**self.manifest.summary(), "rounds": self.history.rounds})
