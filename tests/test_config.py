import dataclasses
import re
import runpy
import shutil

import numpy as np
import pytest
from al_jax.configs import papers
from helpers import TESTS, requested_config

from al_jax.cli import Arguments
from al_jax.config import Config, flatten
from al_jax.engine import config_loader
from al_jax.engine.cold_start import pretraining_config
from al_jax.engine.plan import plan
from al_jax.engine.recipe import Request, resolved_config
from al_jax.errors import UserError
from al_jax.objectives import phases
from al_jax.parallel import Devices


def requested(name, *settings):
    return requested_config(
        Arguments(config=name, overrides=tuple(f"--config.{s}" for s in settings))
    )


def assert_has(config, expected):
    found = flatten(config)
    assert {name: found[name] for name in expected} == expected


def test_overrides_reach_every_type_of_setting():
    typed = "seed=3 seed=4 budgets=3,4 data.pool_size=50 augment.flip=true strategy=kmeans++"
    more = "optimizer.learning_rate=1e-3 data.exclude_classes=cat contrast.views.blur=0"
    config = requested("digits", *typed.split(), *more.split())
    assert (config.seed, config.budgets, config.strategy) == (4, (3, 4), "kmeans++")
    assert (config.data.pool_size, config.data.exclude_classes) == (50, ("cat",))
    assert (config.augment.flip, config.optimizer.learning_rate) == (True, 0.001)
    assert requested("digits", "balance.batches=true").balance.batches is True
    assert requested("digits", "budgets=7").budgets == (7,)
    assert requested("diversity_caltech101", "data.image_size=None").data.image_size is None


def test_a_method_brings_its_optimiser_unless_overridden():
    config = requested("diversity_cifar10", "optimizer.weight_decay=0.1", "method=fixmatch")
    assert list(dataclasses.astuple(config.optimizer))[:4] == ["sgd", 0.03, 0.1, "partial_cosine"]


def test_averages_shrink_with_a_short_run_and_the_ramp_does_not():
    config = requested("diversity_cifar10", "steps=5000", "finetune_steps=300")
    assert config.ema_decay == config.norm_momentum == 0.98
    assert config.mixmatch.ramp_steps == 16384


def test_a_run_keeps_what_was_derived_when_it_started():
    started = requested("small_images", "mixmatch.ramp_steps=2000", "data.pool_size=50")
    again = resolved_config(Request("small_images"), started)
    assert (again.mixmatch.ramp_steps, again.data.pool_size) == (2000, None)


@pytest.mark.parametrize(
    ("name", "setting", "message"),
    [
        ("digits", "budget=3", "Did you mean 'budgets'"),
        ("digits", "learning_rate=1", "optimizer.learning_rate"),
        ("digits", "steps=many", "Cannot read --config.steps=many"),
        ("digits", "steps=0", "steps must be at least 1"),
        ("digits", "steps=None", "steps takes whole numbers"),
        ("digits", "strategy=None", "strategy takes"),
        ("digits", "budgets=10,2.5", "budgets takes whole numbers"),
        ("digits", "budgets=()", "one or more"),
        ("digits", "temperature=nan", "temperature must be"),
        ("digits", "method=mixmach", "Did you mean 'mixmatch'"),
        ("digits", "optimizer.name=lion", "Choose from: adam, sgd"),
        ("digit", "seed=0", "Did you mean 'digits'"),
        ("finetune:3", "seed=0", "takes no argument"),
        ("digits:bagde", "seed=0", "Did you mean 'badge'"),
        ("absent.py", "seed=0", "does not exist"),
        ("activematch_cifar10:75", "seed=0", "Unknown label count"),
    ],
)
def test_mistakes_are_named(name, setting, message):
    with pytest.raises(UserError, match=message):
        requested(name, setting)


def test_a_config_file_with_an_argument(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text("from al_jax.config import Config\nget_config = lambda n: Config(steps=int(n))")
    assert requested(f"{path}:17").steps == 17
    (tmp_path / "C:").mkdir()
    assert requested(f"{shutil.copy(path, tmp_path / 'C:')}:18").steps == 18
    with pytest.raises(UserError, match="failed: ValueError"):
        requested(f"{path}:many")


@pytest.mark.parametrize("seed", range(30))
def test_a_plan_spends_each_budget_and_trains_on_it(seed):
    rng = np.random.default_rng(seed)
    budgets = tuple(rng.integers(1, 30, rng.integers(1, 5)).tolist())
    steps, finetune, every = rng.integers([1, 1, 0], [50, 90, 6]).tolist()
    rounds = plan(Config(budgets=budgets, steps=steps, finetune_steps=finetune, query_every=every))
    assert [r.stages[-1].labels for r in rounds] == np.cumsum(budgets).tolist()
    assert [r.end for r in rounds] == [steps + n * finetune for n in range(len(budgets))]
    assert (np.diff([(0, 0), *(stage for r in rounds for stage in r.stages)], axis=0) > 0).all()


MIXMATCH = {
    "optimizer.name": "adam",
    "optimizer.learning_rate": 0.002,
    "optimizer.weight_decay": 4e-5,
    "optimizer.schedule": "constant",
    "batch_size": 64,
    "unlabelled_ratio": 1,
    "ema_decay": 0.999,
    "mixmatch.ramp_steps": 16384,
    "mixmatch.views": 2,
    "mixmatch.temperature": 0.5,
    "mixmatch.alpha": 0.75,
    "contrast.warmup_weight": 0,
    "contrast.weight": 0,
    "balance.batches": False,
    "balance.alignment": 0,
}
TABLE_I = {
    "diversity_cifar10": ("wrn28_2", (150, 50, 50, 250, 250, 250), 50, 1024, 128, 75, 20),
    "diversity_caltech101": ("resnet18", (388, 388, 388, 388), 10, 64, 16, 150, 6),
}
BUCHERT_ROWS = {
    "proposed": ("mixmatch", "kmeans++", "consistency_embedding"),
    "random_start": ("mixmatch", "random", "consistency_embedding"),
    "consistency": ("mixmatch", "random", "consistency"),
    "entropy": ("supervised", "random", "entropy"),
    "coreset": ("supervised", "random", "coreset"),
    "badge": ("supervised", "random", "badge"),
}


@pytest.mark.parametrize("row", BUCHERT_ROWS)
@pytest.mark.parametrize("name", TABLE_I)
def test_diversity_configs_are_table_i(name, row):
    c = requested(f"{name}:{row}")
    assert_has(c, MIXMATCH | {"temperature": 0.5, "eval_every": 1024, "query_every": 0})
    assert (c.method, c.initial, c.strategy) == BUCHERT_ROWS[row]
    assert TABLE_I[name] == (
        *(c.model, c.budgets, c.augmentations, c.steps / 1024, c.finetune_steps / 1024),
        *(c.mixmatch.unlabelled_weight, c.eval_window),
    )


def test_cold_starts_and_the_caltech_split_are_the_papers():
    rotnet = pretraining_config(requested("diversity_cifar10"))
    assert_has(rotnet, {"method": "rotnet", "model": "nin", "batch_size": 128})
    assert list(dataclasses.astuple(rotnet.optimizer))[:4] == ["sgd", 0.1, 5e-4, "stairs"]
    caltech = requested("diversity_caltech101")
    assert_has(caltech, {"data.image_size": 224, "data.test_fraction": 0.1, "data.resplit": True})
    assert_has(pretraining_config(caltech), {"model": "resnet50", "steps": 0})


@pytest.mark.parametrize("row", sorted(papers.ACTIVEMATCH_ROWS.keys() - {"supervised"}))
@pytest.mark.parametrize(
    ("name", "labels", "initial", "every", "warmup_epochs"),
    [
        ("cifar10", 50, 10, 128, 5),
        ("cifar10", 100, 20, 64, 15),
        ("cifar10", 200, 40, 32, 15),
        ("cifar100", 500, 100, 4, 15),
        ("cifar100", 1000, 200, 4, 15),
        ("cifar100", 2000, 400, 4, 15),
    ],
)
def test_activematch_configs_are_tables_1_to_3(name, labels, initial, every, warmup_epochs, row):
    config = requested(f"activematch_{name}:{labels},{row}")
    assert_has(config, {"model": "resnet18_small", "initial": "random", "ema_decay": 0.999})
    first, second = plan(config)
    assert first.stages == [(initial, (warmup_epochs + 5) * 781)]
    assert [stage.labels for stage in second.stages] == list(range(initial + 1, labels + 1))
    assert set(np.diff([first.end, *(stage.end for stage in second.stages[:-1])])) == {every}
    assert second.end == 156_200
    is_active = row in ("activematch", "no_supervised_contrast")
    assert config.strategy == ("margin" if is_active else "random")
    assert config.contrast.weight == (row in ("activematch", "no_active_learning"))
    main = phases(config, 10, Devices(1))[-1]
    assert main.first_step == (0 if row in ("fixmatch", "mixmatch") else warmup_epochs * 781)
    if row == "mixmatch":
        assert_has(config, MIXMATCH)
    else:
        assert (config.batch_size, main.objective.unlabelled_size) == (64, 448)
        assert (config.fixmatch.threshold, config.contrast.temperature) == (0.95, 0.07)
        assert list(dataclasses.astuple(config.optimizer))[:4] == [
            "sgd",
            0.03,
            5e-4,
            "partial_cosine",
        ]


def test_the_fully_supervised_row_has_every_label():
    config = requested("activematch_cifar100:all")
    assert_has(config, {"method": "supervised", "budgets": (50_000,), "steps": 156_200})


def test_fast_cifar10_spends_50_labels_from_scratch():
    config = requested("fast_cifar10")
    assert (sum(config.budgets), config.weights, config.pretrain.weights) == (50, "", "")
    assert pretraining_config(config).model == config.model


def test_the_results_give_every_published_figure():
    text = (TESTS.parent / "docs/results.md").read_text()
    for path in config_loader.bundled().values():
        for figures in runpy.run_path(str(path)).get("PUBLISHED", {}).values():
            assert all(printed in text for printed in figures.values())


def test_the_docs_name_every_setting_and_config():
    documented = set(re.findall(r"`([\w.]+)", (TESTS.parent / "docs/settings.md").read_text()))
    nested = ("pretrain.optimizer.", "pretrain.views.")
    names = {name for name in flatten(Config()) if not name.startswith(nested)}
    assert names | set(config_loader.bundled()) <= documented
