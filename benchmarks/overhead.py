"""The share of a paper's run that goes on evaluation, checkpoints and queries inside training.

    python -m benchmarks.overhead

Each part is timed once it is warm, and multiplied by how often the full schedule does it.
"""

import tempfile
import time
from collections.abc import Callable

import numpy as np
from etils import epath

import al_jax
from al_jax import parallel
from al_jax.cli import Arguments
from al_jax.engine.checkpoint import Checkpoints
from al_jax.engine.plan import plan
from benchmarks.ours import learner_for
from benchmarks.races import photo_crops

TEST_IMAGES, SAMPLE = 10_000, 512


def warm_seconds(work: Callable[[], object]) -> float:
    work()
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def main(method: str) -> None:
    learner = learner_for(method, photo_crops())
    config, sample = learner.config, learner.pool.take(np.arange(SAMPLE))
    rounds = plan(config)
    training = rounds[-1].end * warm_seconds(lambda: list(learner.train(learner.step + 1)))
    evaluations = sum(len(each.evaluates_at(config.eval_every)) for each in rounds)
    scoring = warm_seconds(lambda: learner.score(sample, frozenset({"probabilities"})))
    with tempfile.TemporaryDirectory() as folder:
        saved = Checkpoints(epath.Path(folder), keep=2)
        saving = warm_seconds(lambda: (saved.save(learner.snapshot(), {}), saved.wait()))
    shares = {
        "evaluation": evaluations * scoring * TEST_IMAGES / SAMPLE / training,
        "checkpoints": saving / Arguments.checkpoint_seconds,
    }
    if config.query_every:
        guesses = np.random.default_rng(0).dirichlet(np.ones(10), config.query_every * 448)
        querying = warm_seconds(
            lambda: (
                learner.recent_guesses(),
                al_jax.select(None, 1, config.strategy, None, guesses),
            )
        )
        shares["queries"] = sum(config.budgets[1:]) * querying / training
    print(f"{method}: " + ", ".join(f"{part} {share:.2%}" for part, share in shares.items()))


if __name__ == "__main__":
    parallel.tune_cpu()
    for name in ("mixmatch", "activematch"):
        main(name)
