"""Our accuracy with n labels a class, beside the best peer's with 2n, on the same embeddings.

    python -m benchmarks.efficiency FOLDER SET.npz[:long_tail]...

Each file has train_ and test_ embeddings and labels, or ids that start with train/ and test/.
Each seed draws four fifths of the training part as its pool. Curves are kept in FOLDER, so a
stopped run goes on. The peers need the `peers` extra.
"""

import argparse
import json
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

PER_CLASS = (1, 2, 4, 8, 16, 24)
JUDGED = 4
# The largest class of a long-tailed pool is this many times the smallest.
IMBALANCE = 50


class Split(NamedTuple):
    pool: np.ndarray
    pool_labels: np.ndarray
    test: np.ndarray
    test_labels: np.ndarray


def draw(name: str, seed: int) -> Split:
    path, _, variant = name.partition(":")
    with np.load(path) as file:
        points, names = file["train_embeddings"], file["train_labels"]
        if "test_embeddings" in file:
            is_test = np.arange(len(points) + len(file["test_labels"])) >= len(points)
            points = np.concatenate([points, file["test_embeddings"]])
            names = np.concatenate([names, file["test_labels"]])
        else:
            is_test = np.char.startswith(file["train_ids"], "test/")
    labels, rng = np.unique(names, return_inverse=True)[1], np.random.default_rng(seed)
    rows = rng.permutation(np.flatnonzero(~is_test))[: int(0.8 * (~is_test).sum())]
    if variant == "long_tail":
        kept = float(IMBALANCE) ** -(rng.permutation(labels.max() + 1) / labels.max())
        rows = rows[rng.random(len(rows)) < kept[labels[rows]]]
    return Split(points[rows], labels[rows], points[is_test], labels[is_test])


def ours(strategy: str, split: Split, counts: list[int], seed: int) -> dict[str, list[float]]:
    """The `pretrained` config, with its own strategies or with `strategy` as both."""
    import al_jax
    from al_jax.data.images import Images
    from al_jax.engine import config_loader
    from al_jax.learners import resolve
    from al_jax.learners.graph.learner import GraphLearner

    config = resolve(config_loader.load("pretrained"))
    if strategy != "default":
        config.initial = config.strategy = strategy
    pool, test = (Images(x, np.arange(len(x))) for x in (split.pool, split.test))
    learner = GraphLearner(config, pool, split.test_labels.max() + 1)
    rows, curve = np.empty(0, int), []
    for count in counts:
        needs = frozenset({"embeddings", "probabilities"} if len(rows) else {"embeddings"})
        name = config.strategy if len(rows) else config.initial
        evidence = learner.score(pool, needs)
        picks = al_jax.select(
            budget=count - len(rows), strategy=name, labelled=rows, seed=seed, **evidence
        )
        rows = np.concatenate([rows, picks])
        learner.set_labels(rows, split.pool_labels[rows])
        learner.fit()
        guesses = learner.score(test, frozenset({"probabilities"}))["probabilities"].argmax(axis=1)
        curve.append(float(np.mean(guesses == split.test_labels)))
    return {f"al_jax {strategy}": curve}


def peer(strategy: str, split: Split, counts: list[int], seed: int) -> dict[str, list[float]]:
    from benchmarks import active_peers

    return active_peers.curves(strategy, split, counts, seed)


def measure(folder: Path, name: str, contenders: dict[str, Callable], seeds: int) -> None:
    for seed in range(seeds):
        split = draw(name, seed)
        classes = int(split.test_labels.max()) + 1
        # The last count serves only the comparison at 3n, and takes the peers long.
        counts = [n * classes for n in PER_CLASS[: None if classes <= 20 else -1]]
        for contender, run in contenders.items():
            path = folder / f"{contender}.{seed}.json"
            if not path.exists():
                began = time.perf_counter()
                path.write_text(json.dumps(run(split, counts, seed)))
                print(
                    f"{name}, seed {seed}, {contender}: {time.perf_counter() - began:.0f} s",
                    flush=True,
                )


def summarise(folder: Path, name: str, seeds: int) -> None:
    runs: dict[str, list[list[float]]] = {}
    for path in sorted(folder.glob(f"*.[0-{seeds - 1}].json")):
        for contender, curve in json.loads(path.read_text()).items():
            runs.setdefault(contender, []).append(curve)
    means = {contender: 100 * np.mean(curves, axis=0) for contender, curves in runs.items()}
    print(f"\n{name}, at {', '.join(map(str, PER_CLASS))} labels a class")
    for contender in sorted(means, key=lambda contender: -means[contender][1 : JUDGED + 1].mean()):
        curve = " ".join(f"{value:5.1f}" for value in means[contender])
        print(f"  {contender:<30}{len(runs[contender])} seeds  {curve}")
    peers = [means[c] for c in means if not c.startswith("al_jax") and len(runs[c]) == seeds]
    if not peers or "al_jax default" not in means:
        return
    # At each label count the peer is whichever pair did best there, on the test set.
    best, judged = np.max(peers, axis=0), np.array(PER_CLASS[:JUDGED])
    by_seed = 100 * np.mean(runs["al_jax default"], axis=1, where=np.arange(len(best)) < JUDGED)
    print(f"  ours at n: {by_seed.mean():.1f} ± {by_seed.std(ddof=1) / seeds**0.5:.1f}", end="")
    for factor in [f for f in (1, 2, 3) if f * judged[-1] <= PER_CLASS[len(best) - 1]]:
        theirs = np.interp(np.log(factor * judged), np.log(PER_CLASS[: len(best)]), best)
        print(f"; peer at {factor}n: {theirs.mean():.1f}", end="")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--ours", nargs="*", default=["default"], help="Strategies of ours.")
    parser.add_argument(
        "--peers", nargs="*", help="Names in active_peers.STRATEGIES. All by default."
    )
    parser.add_argument("--seeds", type=int, default=5, choices=range(1, 11))
    flags = parser.parse_args()
    if flags.peers is None:
        from benchmarks.active_peers import STRATEGIES

        flags.peers = list(STRATEGIES)
    contenders = {f"al_jax_{name}": partial(ours, name) for name in flags.ours}
    contenders |= {name: partial(peer, name) for name in flags.peers}
    warnings.simplefilter("ignore")
    for name in flags.sets:
        (folder := flags.folder / Path(name).name.replace(".npz", "")).mkdir(
            parents=True, exist_ok=True
        )
        measure(folder, name, contenders, flags.seeds)
        summarise(folder, name, flags.seeds)


if __name__ == "__main__":
    main()
