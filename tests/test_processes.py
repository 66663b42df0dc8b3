"""The program as real processes: the command line, SIGKILL, and jobs of several on loopback."""

import json
import os
import random
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from helpers import (
    PIPELINES,
    TESTS,
    al_jax,
    assert_same,
    command,
    environment,
    final_state,
    free_port,
    on_cpu,
    overrides,
    results,
)

from al_jax.cli.main import COMMANDS

LAUNCH = TESTS.parent / "launch"
pytestmark = on_cpu


def arguments(workdir, config="digits", **changes):
    settings = overrides(PIPELINES[config] | changes)
    return [
        "run",
        f"--workdir={workdir}",
        f"--config={config}",
        "--checkpoint_seconds=0",
        *settings,
    ]


@pytest.fixture
def start(tmp_path):
    """Starts process groups, none of which outlives the test."""
    started = []

    def popen(words, devices=1, **variables):
        log = tmp_path / f"log{len(started)}"
        with log.open("w") as file:
            process = subprocess.Popen(
                words,
                env=environment(devices) | variables,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )
        process.log = log
        started.append(process)
        return process

    yield popen
    for process in started:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)


def wait_for(process, condition):
    deadline = time.monotonic() + 240
    while not condition():
        assert process.poll() is None, process.log.read_text()
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_cores_share_only_the_batches_that_they_divide():
    script = """
from al_jax import parallel
parallel.cores = lambda: 6
parallel.tune_cpu()
recipes = ("small", 64), ("small", 6), ("small", 7), ("mine:Net", 64)
print([parallel.devices_for(*recipe).count for recipe in recipes])
"""
    unset = {name: value for name, value in os.environ.items() if name != "JAX_NUM_CPU_DEVICES"}
    done = subprocess.run([sys.executable, "-c", script], env=unset, capture_output=True, text=True)
    assert done.stdout == "[4, 2, 1, 1]\n", done.stderr


def test_help_lists_the_commands_without_loading_jax():
    words = [sys.executable, "-X", "importtime", "-m", "al_jax", "--help"]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    assert all(word in done.stdout for word in ("al_jax run", "al_jax eval", "--workdir"))
    assert " numpy" not in done.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("rnu", "Did you mean 'run'"),
        ("run", "needs --workdir"),
        ("run --wordir=w", "Did you mean '--workdir'"),
        ("eval --workdir=w --round=last", "--round=last"),
        ("eval --workdir=w --config.seed=1", "does not take --config"),
        ("run --workdir=w --process_count=2", "--coordinator"),
        ("run --workdir={}/w --config.sead=1", "Did you mean 'seed'"),
    ],
)
def test_a_mistake_gets_one_line(tmp_path, words, message):
    done = al_jax(*words.format(tmp_path).split())
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert message in done.stderr


@pytest.mark.parametrize("config", PIPELINES)
def test_sigkill_at_random_moments_changes_nothing(tmp_path, start, config):
    """benchmarks/kill.py is the long version."""
    assert al_jax(*arguments(tmp_path / "whole", config)).returncode == 0
    workdir, rng = tmp_path / "w", random.Random(0)

    def saves():
        return {*workdir.glob("pretraining/*"), *workdir.glob("checkpoints/*")}

    for longest_wait in (0.02, 1.0):
        before, process = saves(), start(command(*arguments(workdir, config)))
        wait_for(process, lambda before=before: saves() - before)
        time.sleep(rng.uniform(0, longest_wait))
        process.kill()
        process.wait()
    done = al_jax("run", f"--workdir={workdir}")
    assert done.returncode == 0, done.stderr
    assert results(workdir) == results(tmp_path / "whole")
    assert_same(final_state(workdir), final_state(tmp_path / "whole"))


def test_a_second_process_is_refused_and_ctrl_c_saves(tmp_path, start):
    words = arguments(tmp_path / "w", initial="random", method="supervised", steps=10**7)
    first = start(command(*words))
    wait_for(first, (tmp_path / "w/results.json").exists)
    second = al_jax(*words)
    assert second.returncode == 1
    assert "Another al_jax process" in second.stderr
    first.send_signal(signal.SIGINT)
    assert first.wait(60) == 130
    assert "Stopped and saved" in first.log.read_text()


def launch(start, words):
    variables = {"PORT": str(free_port()), "PYTHON": sys.executable}
    return start(["bash", LAUNCH / "local.sh", "2", *words], devices=2, **variables)


def second_process(launcher):
    children = Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children").read_text().split()
    return next(
        int(p) for p in children if b"--process_id=1" in Path(f"/proc/{p}/cmdline").read_bytes()
    )


@pytest.mark.skipif(sys.platform != "linux", reason="finds the workers through /proc")
def test_two_processes_match_one_and_survive_sigterm_and_a_death(tmp_path, start):
    settings = {"optimizer.name": "sgd", "finetune_steps": 40, "eval_every": 2}
    assert al_jax(*arguments(tmp_path / "one", **settings), devices=4).returncode == 0
    workdir = tmp_path / "two"
    words = arguments(workdir, **settings)

    job = launch(start, words)
    wait_for(job, lambda: (workdir / "results.json").exists() and results(workdir))
    os.kill(second_process(job), signal.SIGTERM)
    assert job.wait(60) == 143
    assert job.log.read_text().count("Stopped and saved") == 2

    before, job = set(workdir.glob("checkpoints/*")), launch(start, words)
    wait_for(job, lambda: set(workdir.glob("checkpoints/*")) - before)
    os.kill(second_process(job), signal.SIGKILL)
    assert job.wait(120) != 0
    assert len(results(workdir)) == 1

    job = launch(start, words)
    assert job.wait(240) == 0, job.log.read_text()
    assert "Resuming at step" in job.log.read_text()
    assert "in each of 2 processes, in float32" in job.log.read_text()
    assert results(workdir) == results(tmp_path / "one")
    assert_same(final_state(workdir), final_state(tmp_path / "one"), tolerance=1e-4)

    job = launch(start, ["eval", f"--workdir={workdir}"])
    assert job.wait(120) == 0
    (line,) = [line for line in job.log.read_text().splitlines() if line.startswith("{")]
    assert json.loads(line)["accuracy"] == results(workdir)[-1]["accuracy"]


def test_a_broken_accelerator_plugin_is_not_passed_over_in_silence(tmp_path):
    (plugins := tmp_path / "jax_plugins").mkdir()
    (plugins / "broken.py").write_text("def initialize(): raise RuntimeError('no libcudart')")
    words = command("run", f"--workdir={tmp_path}/w", "--data=absent", "--config=digits")
    variables = environment() | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run(words, env=variables, capture_output=True, text=True)
    assert "no libcudart" in done.stderr
    assert re.search(r"Computing on \d+ CPU cores?, in float32\.", done.stderr)


def test_only_commands_that_compute_open_an_accelerator():
    assert {name for name, each in COMMANDS.items() if not each.uses_accelerator} == {
        *("label", "prepare", "report", "sweep")
    }
    script = """
import os
from jax.extend import backend
from al_jax.cli import process
backend.register_backend_factory("exclusive", lambda: os._exit(3), priority=500)
process.set_up(accelerator=False)
print(os.environ.get("JAX_PLATFORMS"), os.environ["EPATH_USE_TF"])
"""
    unset = {name: value for name, value in os.environ.items() if name != "JAX_PLATFORMS"}
    done = subprocess.run([sys.executable, "-c", script], env=unset, capture_output=True, text=True)
    # The page's worker inherits the environment, and must still find the accelerator.
    assert (done.returncode, done.stdout) == (0, "None 0\n"), done.stderr
