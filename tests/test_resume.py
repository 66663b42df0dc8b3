"""Stops, faults and continuations, in this process."""

import errno
import json
import shutil
import signal

import fsspec
import jax
import numpy as np
import pytest
from etils import epath
from helpers import (
    PIPELINES,
    assert_same,
    final_state,
    four_devices,
    on_cpu,
    overrides,
    results,
    run_here,
)

from al_jax.cli import Arguments, run
from al_jax.engine.checkpoint import Checkpoints
from al_jax.engine.saver import Saver
from al_jax.engine.workdir import Workdir
from al_jax.errors import Interrupted, UserError
from al_jax.learners.network import learner as network
from al_jax.utils.files import write_json

QUICK = {"method": "supervised", "initial": "random", "strategy": "margin"}


def signal_at(monkeypatch, polls, number=signal.SIGTERM):
    """Raises a real signal just before each of the numbered `polls`."""
    poll, count = Saver.poll, iter(range(10**6))

    def signalled(self, *arguments, **keywords):
        if next(count) in polls:
            signal.raise_signal(number)
        poll(self, *arguments, **keywords)

    monkeypatch.setattr(Saver, "poll", signalled)
    monkeypatch.setattr(network, "SUMMARY_SECONDS", 0)


@on_cpu
@pytest.mark.parametrize(
    ("config", "polls"),
    # Pretraining, embedding, an evaluation, scoring and fine-tuning; the warm-up and the queries.
    [("digits", {2, 6, 12, 24, 27}), ("activematch_digits", {2, 17, 20})],
)
def test_a_signalled_run_ends_as_an_undisturbed_one(tmp_path, monkeypatch, config, polls):
    expected = run_here(tmp_path / "whole", config)
    shutil.rmtree(tmp_path / "cache/embeddings", ignore_errors=True)
    signal_at(monkeypatch, polls)
    for _ in polls:
        with pytest.raises(Interrupted):
            run_here(tmp_path / "w", config)
    assert run_here(tmp_path / "w", config) == expected
    assert_same(final_state(tmp_path / "w"), final_state(tmp_path / "whole"))


@four_devices
def test_a_run_resumes_on_another_device_count(tmp_path, monkeypatch):
    settings = QUICK | {"optimizer__name": "sgd"}
    expected = run_here(tmp_path / "whole", **settings)
    signal_at(monkeypatch, {5}, signal.SIGINT)
    with pytest.raises(Interrupted):
        run_here(tmp_path / "w", devices=4, **settings)
    assert run_here(tmp_path / "w", **settings) == expected
    assert_same(final_state(tmp_path / "w"), final_state(tmp_path / "whole"), tolerance=1e-4)


@on_cpu
def test_appended_budgets_continue_a_finished_run(tmp_path):
    expected = run_here(tmp_path / "whole", **QUICK, budgets=(6, 4, 9))
    run_here(tmp_path / "w", **QUICK)
    assert run_here(tmp_path / "w", None, budgets=(6, 4, 9)) == expected
    assert_same(final_state(tmp_path / "w"), final_state(tmp_path / "whole"))
    planned = json.loads((tmp_path / "w/run.json").read_text())["planned_steps"]
    assert planned == 2 * PIPELINES["digits"]["steps"]


def damage(checkpoint, how):
    if how == "record":
        path = checkpoint / "record/metadata"
        path.write_text(path.read_text().replace('"selected": [', '"selected": [1', 1))
        return
    path = max((p for p in checkpoint.rglob("d/*")), key=lambda p: p.stat().st_size)
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content if how == "bit" else b"")


def checkpoints(workdir):
    return sorted(workdir.glob("checkpoints/[0-9]*"), key=lambda path: int(path.name))


@on_cpu
@pytest.mark.parametrize("how", ["bit", "emptied", "record"])
def test_a_damaged_checkpoint_is_named_and_the_one_before_used(tmp_path, caplog, how):
    workdir = tmp_path / "w"
    expected, state = run_here(workdir, **QUICK), final_state(workdir)
    damage(newest := checkpoints(workdir)[-1], how)
    assert run_here(workdir, **QUICK) == expected
    assert f"{newest} is missing or damaged" in caplog.text
    assert_same(final_state(workdir), state)


def test_with_no_usable_checkpoint_the_run_stops(tmp_path):
    workdir = tmp_path / "w"
    expected = run_here(workdir, **QUICK)
    for checkpoint in checkpoints(workdir):
        damage(checkpoint, "emptied")
    for _ in range(2):
        with pytest.raises(UserError, match=r"No checkpoint in .* can be read"):
            run_here(workdir, **QUICK)
    shutil.rmtree(workdir / "checkpoints")
    with pytest.raises(UserError, match="its checkpoints are gone"):
        run_here(workdir, **QUICK)
    assert results(workdir) == expected


def test_a_nan_loss_stops_the_run_and_keeps_a_good_checkpoint(tmp_path):
    settings = {"optimizer__name": "sgd", "optimizer__learning_rate": 1e30}
    with pytest.raises(UserError, match="diverged"):
        run_here(tmp_path / "w", checkpoint_seconds=0, **QUICK, **settings)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(final_state(tmp_path / "w")))


def test_a_full_disk_leaves_the_last_checkpoint_whole(tmp_path, monkeypatch):
    saved = Checkpoints(epath.Path(tmp_path / "checkpoints"), keep=1)
    saved.save({"x": np.arange(3)}, {"step": 1})
    saved.wait()

    def full(*arguments, **keywords):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(type(saved.folder), "rename", full)
        saved.save({"x": np.arange(4)}, {"step": 2})
        with pytest.raises(UserError, match="No space left"):
            saved.wait()
    assert Checkpoints(saved.folder, keep=1).restore_latest()["record"] == {"step": 1}


def test_a_newer_format_and_a_strangers_files_are_refused(tmp_path):
    (tmp_path / "results.json").write_text("mine")
    with pytest.raises(UserError, match=r"exists with no run\.json"):
        run_here(tmp_path, **QUICK)
    (tmp_path / "run.json").write_text('{"format": 4}')
    with pytest.raises(UserError, match="has format 4"):
        run_here(tmp_path, **QUICK)


def test_a_remote_work_directory_holds_its_files_and_locks_locally(monkeypatch):
    monkeypatch.setenv("EPATH_USE_TF", "0")
    store = fsspec.filesystem("memory")
    monkeypatch.setattr(epath.backend.fsspec_backend, "fs", lambda path: store)
    workdir = Workdir("gs://bucket/run")
    with workdir.locked():
        write_json(workdir.results, {"rounds": []})
        with pytest.raises(UserError, match="Another al_jax process"), workdir.locked():
            pass
    assert [path.rpartition("/")[2] for path in store.store] == ["results.json"]


def test_a_work_directory_of_format_1_goes_on_under_its_old_recipe_name(tmp_path):
    settings = {"model": "plugins:Tiny", "steps": 4, "finetune_steps": 4, "budgets": 6} | QUICK
    run.main(Arguments(str(tmp_path / "w"), "digits", overrides(settings)))
    stored = json.loads((tmp_path / "w/run.json").read_text())
    kept = ("config", "data_fingerprint", "classes", "pixel_format", "planned_steps")
    stored = {name: stored[name] for name in kept}
    del stored["pixel_format"]["deep_colour"]
    later = ("graph.", "backbone_rate", "balance.")
    config = {k: v for k, v in stored["config"].items() if not any(word in k for word in later)}
    (tmp_path / "w/run.json").write_text(json.dumps(stored | {"format": 1, "config": config}))

    run.main(Arguments(str(tmp_path / "w")))
    # What al_jax 0.1.0 called this recipe.
    assert json.loads((tmp_path / "w/results.json").read_text())["recipe"] == "65e6c1b8bdefaac7ba4b"
    run.main(Arguments(str(tmp_path / "w"), overrides=("--config.budgets=6,2",)))
    assert [entry["labels"] for entry in results(tmp_path / "w")] == [6, 8]
