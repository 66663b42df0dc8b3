"""The rows of the two papers' tables, which the bundled configs apply to their datasets."""

from typing import Any

from al_jax.config import Config, update
from al_jax.errors import UserError
from al_jax.objectives import METHODS
from al_jax.utils import lookup

# Buchert et al. The baselines all start from the same random labels.
DIVERSITY_ROWS: dict[str, dict[str, Any]] = {
    "proposed": {},
    "random_start": {"initial": "random"},
    "consistency": {"initial": "random", "strategy": "consistency"},
    "entropy": {"initial": "random", "strategy": "entropy", "method": "supervised"},
    "coreset": {"initial": "random", "strategy": "coreset", "method": "supervised"},
    "badge": {"initial": "random", "strategy": "badge", "method": "supervised"},
    # Controls that the paper lacks: without them a strategy is confounded with its learner.
    "random": {"initial": "random", "strategy": "random"},
    "supervised": {"initial": "random", "strategy": "random", "method": "supervised"},
    "mixmatch_entropy": {"initial": "random", "strategy": "entropy"},
    "mixmatch_coreset": {"initial": "random", "strategy": "coreset"},
    "mixmatch_badge": {"initial": "random", "strategy": "badge"},
}

# Yuan et al. The baselines get one random label whenever ActiveMatch would query.
ACTIVEMATCH_ROWS: dict[str, dict[str, Any]] = {
    "activematch": {},
    "no_active_learning": {"strategy": "random"},
    "no_supervised_contrast": {"contrast.weight": 0.0},
    "fixmatch": {"method": "fixmatch", "strategy": "random"},
    "mixmatch": {"method": "mixmatch", "strategy": "random", "norm_momentum": None},
    "supervised": {"method": "supervised", "strategy": "random"},  # A control.
}
ACTIVEMATCH_EPOCH = 781
ACTIVEMATCH_STEPS = 200 * ACTIVEMATCH_EPOCH
# The released code trains for this long between the warm-up and the first query.
EPOCHS_BEFORE_QUERIES = 5
CIFAR_POOL = 50_000


def diversity_row(config: Config, row: str) -> Config:
    return update(config, lookup.entry("row", row, DIVERSITY_ROWS))


def activematch_row(config: Config, row: str) -> Config:
    return update(config, lookup.entry("row", row, ACTIVEMATCH_ROWS))


def activematch_cifar(
    config: Config, argument: str, schedules: dict[str, tuple[int, int, int]]
) -> Config:
    """Completes `config` for an `argument` of LABELS, LABELS,ROW or all.

    `schedules` gives n₀, B_smp and the warm-up epochs for each label count.
    """
    config.model, config.method = "resnet18_small", "activematch"
    config.initial, config.strategy = "random", "margin"
    config.eval_every, config.norm_momentum = ACTIVEMATCH_EPOCH, 0.9
    labels, _, row = argument.partition(",")
    if labels == "all":
        if row:
            raise UserError("The fully supervised run, `all`, has no rows.")
        defaults = METHODS["activematch"].defaults
        update(config, {name: defaults[name] for name in defaults if name.startswith("optimizer.")})
        config.method, config.budgets, config.steps = "supervised", (CIFAR_POOL,), ACTIVEMATCH_STEPS
        config.finetune_steps = ACTIVEMATCH_STEPS
        return config
    initial, config.query_every, warmup_epochs = lookup.entry("label count", labels, schedules)
    config.budgets = (initial, int(labels) - initial)
    config.steps = (warmup_epochs + EPOCHS_BEFORE_QUERIES) * ACTIVEMATCH_EPOCH
    config.finetune_steps = ACTIVEMATCH_STEPS - config.steps
    config.contrast.warmup = warmup_epochs / (warmup_epochs + EPOCHS_BEFORE_QUERIES)
    return activematch_row(config, row or "activematch")
