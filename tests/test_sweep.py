"""`al_jax sweep`, and the runner beneath it."""

import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from helpers import DIVERSITY, TESTS, overrides, results

from al_jax.cli import Arguments, sweep
from al_jax.errors import Interrupted, UserError
from al_jax.experiment import jobs
from al_jax.experiment.sweep import combinations, folder_name, split_values

QUICK = DIVERSITY | {"method": "supervised", "initial": "random"}


def python(code):
    return [sys.executable, "-uc", code]


def test_a_sweep_goes_past_a_failure_and_repeats_no_finished_run(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(TESTS))
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "1")
    root, started, popen = tmp_path / "runs", [], subprocess.Popen
    call = Arguments(str(root), overrides=overrides(QUICK), jobs=2)
    with pytest.raises(
        UserError, match=r"1 of 2 .*\n  strategy=plugins-repeats/seed=3: .*distinct"
    ):
        sweep.main(
            Arguments(**vars(call) | {"vary": ["strategy=plugins:repeats,margin", "seed=3"]})
        )
    assert len(results(root / "strategy=margin/seed=3")) == 2

    # A run is known by its settings, wherever an earlier way of writing the sweep put it.
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: started.append(a) or popen(*a, **k))
    sweep.main(Arguments(**vars(call) | {"vary": ["seed=3", "strategy=margin"]}))
    assert not [words for (words,) in started if "run" in words]


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        (["sead=1,2"], "Did you mean 'seed'"),
        (["seed"], "NAME=A,B"),
        (["seed=1,,2"], "Cannot read the values"),
        (["seed=1,x"], "Cannot read --config.seed=x"),
        (["strategy=margin,bagde"], "Did you mean 'badge'"),
        (["steps=5,6"], "both given a value and varied"),
    ],
)
def test_a_mistake_in_any_combination_is_refused_before_any_runs(tmp_path, vary, message):
    with pytest.raises(UserError, match=message):
        sweep.main(Arguments(str(tmp_path / "runs"), overrides=overrides(QUICK), vary=vary))
    assert not (tmp_path / "runs").exists()


def test_combinations_come_a_seed_at_a_time():
    found = combinations(["budgets=(20,20),40", "seed=1", "config.seed=0,1"])
    assert [tuple(each.values()) for each in found] == [
        *[("20,20", "1"), ("40", "1"), ("20,20", "0"), ("40", "0")]
    ]


@pytest.mark.parametrize("seed", range(20))
def test_any_values_are_read_back_and_get_folders_of_their_own(seed):
    rng = np.random.default_rng(seed)
    values = list({"".join(rng.choice(list("a1,:/\\.+_*é"), rng.integers(1, 4))) for _ in range(9)})
    assert split_values(",".join(f"({v})" if "," in v else v for v in values)) == values
    folders = {folder_name({"data": value}) for value in values}
    assert len(folders) == len(values)
    assert not any(set(name) & set("/\\:*") or name.endswith(".") for name in folders)


def test_each_gpu_gets_a_run_and_runs_that_share_one_share_its_memory(caplog):
    assert [slot.variables for slot in jobs.slots(3, ["GPU-a", "GPU-b"])] == [
        {"CUDA_VISIBLE_DEVICES": "GPU-a", "XLA_PYTHON_CLIENT_MEM_FRACTION": "0.400"},
        {"CUDA_VISIBLE_DEVICES": "GPU-b"},
        {"CUDA_VISIBLE_DEVICES": "GPU-a", "XLA_PYTHON_CLIENT_MEM_FRACTION": "0.400"},
    ]
    fails_with_its_gpu = python("import os, sys; sys.exit(os.environ['CUDA_VISIBLE_DEVICES'])")
    reasons = jobs.Runner(jobs.slots(2, ["4", "7"])).run(dict.fromkeys("ab", fails_with_its_gpu))
    assert sorted(reasons.values()) == ["4", "7"]


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGTERM")
def test_a_signal_reaches_the_running_jobs_and_starts_no_more(tmp_path):
    def job(name):
        return python(
            "import pathlib, signal, sys, time\n"
            f"file = pathlib.Path({str(tmp_path / name)!r})\n"
            "signal.signal(signal.SIGTERM, lambda *_: (file.write_text('saved'), sys.exit(143)))\n"
            "file.touch(); time.sleep(60)"
        )

    def stop_when_both_run():
        deadline = time.monotonic() + 50
        while not all((tmp_path / name).exists() for name in "ab") and time.monotonic() < deadline:
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=stop_when_both_run).start()
    with pytest.raises(Interrupted) as stop:
        jobs.Runner(jobs.slots(2, [])).run({name: job(name) for name in "abc"})
    assert stop.value.signal_number == signal.SIGTERM
    assert {file.name: file.read_text() for file in tmp_path.glob("?")} == {
        "a": "saved",
        "b": "saved",
    }
