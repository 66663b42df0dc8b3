"""Balanced accuracy and confidence against labels, beside version 0.2.0 and the peers.

    python -m benchmarks.efficiency FOLDER SET... [--released=CHECKOUT] [--peers [NAME...]]

benchmarks.splits says what a SET is. With --released it runs a checkout of 0.2.0 in our place.
Curves are kept in FOLDER, so a stopped run goes on, and every call prints all that are there. The
peers need the `peers` extra.
"""

import argparse
import json
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.metrics import balanced_accuracy_score

from benchmarks.splits import Split, draw

PER_CLASS = (1, 2, 4, 8, 16, 32, 64)
# A curve goes on while it takes no more than this share of the pool, up to this many labels.
LARGEST_SHARE, MOST_LABELS = 0.45, 200
SHORTEST = 4


def label_counts(split: Split) -> list[int]:
    counts = [n * len(split.classes) for n in PER_CLASS]
    counts = [n for place, n in enumerate(counts) if n <= MOST_LABELS or place < SHORTEST]
    return [n for n in counts if n <= LARGEST_SHARE * len(split.pool_rows)]


def todays_learner(split: Split) -> tuple:
    from al_jax.data.images import Images, as_records
    from al_jax.engine import config_loader
    from al_jax.learners import GraphLearner, resolve

    images = Images.of(as_records(split.columns))
    config = resolve(config_loader.load("pretrained"))
    learner = GraphLearner(config, images.take(split.pool_rows), len(split.classes))
    learner.set_class_names(split.classes)
    return learner, images.take(split.test_rows)


def released_learner(split: Split) -> tuple:
    from al_jax.config import Config
    from al_jax.data.images import Images
    from al_jax.learners.graph import GraphLearner
    from al_jax.objectives import resolve

    pool, test = (Images(x, np.arange(len(x))) for x in (split.pool, split.test))
    return GraphLearner(resolve(Config(method="graph")), pool, len(split.classes)), test


def ours(title: str, make: Callable, split: Split, counts: list[int], seed: int) -> dict:
    """The gaps are mean confidence less accuracy: on the unlabelled pool, and on the next picks."""
    import al_jax

    (learner, test), truth = make(split), split.pool_labels
    curves: dict[str, list[float]] = {"accuracy": [], "pool gap": [], "asked gap": []}
    rows = np.empty(0, int)

    def learn() -> float:
        learner.set_labels(rows, truth[rows])
        learner.fit()
        guesses = learner.score(test, frozenset({"probabilities"}))["probabilities"].argmax(axis=1)
        return balanced_accuracy_score(split.test_labels, guesses)

    def gap(probabilities: np.ndarray, among: np.ndarray) -> float:
        is_right = probabilities[among].argmax(axis=1) == truth[among]
        return float(probabilities[among].max(axis=1).mean() - is_right.mean())

    has_names = "text" in split.columns and make is todays_learner
    if has_names:
        curves["no labels"] = [learn()]
    for count in [*counts, counts[-1] + counts[-1] // 4]:
        can_classify = has_names or len(set(truth[rows])) > 1
        needs = frozenset({"embeddings", "probabilities"} if can_classify else {"embeddings"})
        evidence = learner.score(learner.pool, needs)
        picks = al_jax.select(
            budget=count - len(rows), strategy="even_herding", labelled=rows, seed=seed, **evidence
        )
        if len(rows):
            unlabelled = np.setdiff1d(np.arange(len(truth)), rows)
            for name, among in (("pool gap", unlabelled), ("asked gap", picks)):
                curves[name].append(
                    gap(evidence["probabilities"], among) if can_classify else np.nan
                )
        rows = np.concatenate([rows, picks])
        if count in counts:
            curves["accuracy"].append(learn())
    return {title: curves}


def summarise(folder: Path, counts: list[int], seeds: int) -> None:
    runs: dict[str, list[dict]] = {}
    for path in sorted(folder.glob(f"*.[0-{seeds - 1}].json")):
        for contender, curves in json.loads(path.read_text()).items():
            runs.setdefault(contender, []).append(curves)

    def show(title: str, values: np.ndarray) -> None:
        print(f"  {title:<26}" + "".join(f"{value:7.1f}" for value in values))

    print(f"{folder.name:<28}" + "".join(f"{count:7}" for count in counts))
    peers = []
    for contender, by_seed in runs.items():
        for name in by_seed[0]:
            values = 100 * np.array([curves[name] for curves in by_seed])
            if contender.startswith("al_jax"):
                show(f"{contender}, {name}", np.nanmean(values, axis=0))
            elif len(values) == seeds:
                peers.append(values.mean(axis=0))
    if peers:
        # At each label count the peer is whichever pair did best there, on the test set.
        show(f"best of {len(peers)} peers", np.max(peers, axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--released", help="A checkout of 0.2.0.")
    parser.add_argument("--peers", nargs="*", help="Names in active_peers.STRATEGIES, or all.")
    parser.add_argument("--seeds", type=int, default=5, choices=range(1, 11))
    flags = parser.parse_args()
    contenders: dict[str, Callable] = {"al_jax": partial(ours, "al_jax", todays_learner)}
    if flags.released:
        sys.path.insert(0, flags.released)
        contenders = {"released": partial(ours, "al_jax 0.2.0", released_learner)}
    elif flags.peers is not None:
        from benchmarks.active_peers import STRATEGIES, curves

        contenders = {name: partial(curves, name) for name in flags.peers or STRATEGIES}
    warnings.simplefilter("ignore")
    for name in flags.sets:
        folder = flags.folder / "+".join(Path(p).name.replace(".npz", "") for p in name.split("+"))
        folder.mkdir(parents=True, exist_ok=True)
        counts = label_counts(draw(name, 0))
        for seed in range(flags.seeds):
            for contender, run in contenders.items():
                if not (path := folder / f"{contender}.{seed}.json").exists():
                    path.write_text(json.dumps(run(draw(name, seed), counts, seed)))
        summarise(folder, counts, flags.seeds)


if __name__ == "__main__":
    main()
