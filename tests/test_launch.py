"""Clusters and platforms, as far as stand-ins for them go."""

import mimetypes
import os
import runpy
import signal
import subprocess
import time
from unittest import mock

import huggingface_hub
import jax
import pytest
from helpers import TESTS

from al_jax.cli import cluster, process
from al_jax.errors import UserError
from al_jax.experiment.sweep import combinations
from al_jax.models import weights
from al_jax.web.server import create_app

LAUNCH = TESTS.parent / "launch"


def slurm(tasks_per_node, rank, node=0, **others):
    place = {"SLURM_LOCALID": str(rank), "SLURM_NODEID": str(node)}
    return {"SLURM_STEP_TASKS_PER_NODE": tasks_per_node, **place, **others}


@pytest.mark.parametrize(
    ("variables", "gpus", "expected"),
    [
        ({}, "", None),
        ({}, "4,5", [0, 1]),
        (slurm("1(x2)", 0), "0,1,2,3", [0, 1, 2, 3]),
        (slurm("4(x2)", 3, 1), "0,1,2,3", [3]),
        (slurm("4(x2),2", 1, 2), "0,1,2,3", [2, 3]),
        (slurm("4", 3), "3", [0]),
        (slurm("2", 1, SLURM_GPUS_PER_TASK="2"), "2,3", [0, 1]),
        (slurm("2", 1, SLURM_GPUS_PER_TASK="1", SLURM_GPU_BIND="none"), "0,1", [1]),
        ({"OMPI_COMM_WORLD_LOCAL_RANK": "1", "OMPI_COMM_WORLD_LOCAL_SIZE": "2"}, "0,1", [1]),
        (slurm("2", 1, JAX_LOCAL_DEVICE_IDS="0"), "0,1", None),
    ],
)
def test_the_tasks_of_a_node_share_its_gpus(variables, gpus, expected):
    with (
        mock.patch.dict(os.environ, variables | {"CUDA_VISIBLE_DEVICES": gpus}, clear=True),
        mock.patch.object(jax.distributed, "initialize") as initialize,
    ):
        cluster.join("127.0.0.1:1", 8, 0)
    assert initialize.call_args.kwargs["local_device_ids"] == expected


def test_gpus_that_the_tasks_cannot_share_are_refused():
    with (
        mock.patch.dict(os.environ, slurm("3", 0, CUDA_VISIBLE_DEVICES="0,1,2,3"), clear=True),
        pytest.raises(UserError, match="3 tasks on this node cannot share its 4 GPUs"),
    ):
        cluster.own_gpus()


@pytest.mark.parametrize("is_one_of_several", [False, True])
def test_hosts_keep_no_compiled_code_of_their_own(monkeypatch, is_one_of_several):
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    monkeypatch.setattr(jax.distributed, "is_initialized", lambda: is_one_of_several)
    with mock.patch.object(process.jax, "config") as config:
        process._cache_compiled_code()
    assert config.update.called != is_one_of_several


@pytest.mark.parametrize(
    ("table", "seeds", "config"),
    [
        ("diversity_cifar10", 5, "diversity_cifar10"),
        ("diversity_caltech101", 3, "diversity_caltech101"),
        ("activematch_table1 activematch_table3", 3, "activematch_cifar10"),
        ("activematch_table2", 3, "activematch_cifar100"),
    ],
)
def test_reproduce_sweeps_every_published_figure_and_reports(tmp_path, table, seeds, config):
    runs, root = set(), tmp_path / config
    for name in table.split():
        words = ["bash", LAUNCH / "reproduce.sh", name, tmp_path, "--data=mine"]
        done = subprocess.run(words, env=os.environ | {"PYTHON": "echo"}, capture_output=True)
        prepare, sweep, report = [line.split()[2:] for line in done.stdout.decode().splitlines()]
        assert (done.returncode, prepare[0], prepare[-1]) == (0, "prepare", "--data=mine")
        assert (*sweep[:2], sweep[-1]) == ("sweep", f"--workdir={root}", "--data=mine")
        assert report == ["report", f"--out={root}_report", str(root)]
        varied = combinations([word.removeprefix("--vary=") for word in sweep[2:-1]])
        runs |= {(each["config"], int(each["seed"])) for each in varied}
    published = runpy.run_path(str(TESTS.parent / f"configs/{config}.py"))["PUBLISHED"]
    arguments = {
        f"{labels},{row}" if "activematch" in config and row != "all" else row
        for row in published
        for labels in published[row]
    }
    assert runs == {(f"{config}:{each}", seed) for each in arguments for seed in range(seeds)}


def test_a_job_on_a_pod_outlives_its_connection_and_is_not_started_twice(tmp_path):
    job = "echo started >>starts; until [ -e go ]; do sleep 0.05; done; echo ended; exit 7"

    def connect(name):
        words = ["bash", LAUNCH / "detached.sh", name, "bash", "-c", job]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(words, cwd=tmp_path, text=True, start_new_session=True, **pipes)

    try:
        dropped = connect("first")
        while not (
            (tmp_path / "starts").exists() and (tmp_path / "al_jax_jobs/first/pid").exists()
        ):
            assert dropped.poll() is None
            time.sleep(0.01)
        os.killpg(dropped.pid, signal.SIGHUP)
        dropped.communicate(timeout=30)
        assert "Another job is running" in connect("second").communicate(timeout=30)[0]
        retried = connect("first")
    finally:
        (tmp_path / "go").touch()
    assert (retried.communicate(timeout=30)[0], retried.returncode) == ("ended\n", 7)
    assert (tmp_path / "starts").read_text() == "started\n"


@pytest.mark.parametrize(
    ("name", "revision"),
    [
        ("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"),
        ("facebook/dinov2-small@v2", "v2"),
        ("someone/else", "main"),
    ],
)
def test_hub_weights_come_from_a_pinned_revision(monkeypatch, name, revision):
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda repo, _, revision: revision)
    assert str(weights.locate(name)) == revision


def test_a_project_takes_images_from_another_drive(bench):
    with mock.patch("al_jax.project.workspace.os") as windows:
        windows.path.relpath.side_effect = ValueError("path is on mount 'D:', start on mount 'C:'")
        assert bench.select()


def test_scripts_are_served_as_scripts_whatever_the_system_calls_them():
    mimetypes.add_type("text/plain", ".js")
    response = create_app(mock.Mock(), "token").test_client().get("/token/static/app.js")
    assert response.mimetype == "text/javascript"
