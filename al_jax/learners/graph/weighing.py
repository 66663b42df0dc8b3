"""How much each view counts: a prior from the pool, and then the evidence of the labels."""

import numpy as np
from scipy import linalg, special

from al_jax.data.images import EMBEDDING, OWN, TEXT
from al_jax.learners.graph import head
from al_jax.learners.graph.views import RARE, PoolViews
from al_jax.utils.vectors import unit_rows

# From this mean cosine between embeddings, the network takes all the images for one kind of thing,
# and its lower views are as likely to matter. Below it their odds fall fast, to the least.
ALIKE, STEEPNESS, LEAST_ODDS = 0.5, 16, 1e-4
# A regression on one-hot labels overstates its evidence.
EVIDENCE_WEIGHT = 0.5
MOST_LABELS = 512
# If images that differ as wholes all have one label, the other classes are likely to be flaws.
FLAW_ODDS = 100
# A view with less weight than this is left out, and costs no time.
SMALLEST_WEIGHT = 0.05
# SigLIP's part of the embedding's weight. Together the two are better than the better one.
TEXT_SHARE = 2 / 3
SAMPLE = 2048


def weigh(views: PoolViews, rows: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """The posterior probability that each view is the one in which the classes differ."""
    names = [name for name in views.names if name != TEXT]
    log_odds = np.zeros(len(names))
    if len(names) > 1:
        lower = np.log(np.clip((_likeness(views) / ALIKE) ** STEEPNESS, LEAST_ODDS, 1))
        log_odds += [0 if name in (EMBEDDING, OWN) else lower for name in names]
        kept = head.evenly(labels)[:MOST_LABELS]
        # This also learns each view's geometry, in the first round, which is slow anyway.
        kernels = [head.teacher_kernel(views[name], rows[kept])(rows[kept]) for name in names]
        if len(np.unique(labels)) > 1:
            log_odds += [EVIDENCE_WEIGHT * log_evidence(each, labels[kept]) for each in kernels]
        elif len(labels) > 1:
            log_odds += np.log(FLAW_ODDS) * np.isin(names, ("odd", RARE))
    posterior = special.softmax(log_odds)
    posterior[posterior < SMALLEST_WEIGHT] = 0
    weights = dict(zip(names, (posterior / posterior.sum()).tolist(), strict=True))
    if TEXT in views.names:
        weights[TEXT] = TEXT_SHARE * weights[EMBEDDING]
        weights[EMBEDDING] -= weights[TEXT]
    return {name: weight for name, weight in weights.items() if weight}


def log_evidence(kernel: np.ndarray, labels: np.ndarray) -> float:
    """A Gaussian process's marginal likelihood of centred one-hot labels, at its best scale."""
    known, columns = np.unique(labels, return_inverse=True)
    factor = np.linalg.cholesky(head.ridged(kernel))
    whitened = linalg.solve_triangular(
        factor, np.eye(len(known))[columns] - 1 / len(known), lower=True
    )
    misfit = len(labels) * np.log(np.square(whitened).sum())
    return float(-(len(known) - 1) * (misfit / 2 + np.log(np.diag(factor)).sum()))


def _likeness(views: PoolViews) -> float:
    """The mean cosine between two images' embeddings, before centring."""
    sample = np.random.default_rng(0).permutation(len(views.pool))[:SAMPLE]
    return float(np.square(unit_rows(views[EMBEDDING].vectors[sample]).mean(axis=0)).sum())
