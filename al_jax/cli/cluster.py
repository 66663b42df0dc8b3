"""Joins a job of several processes, and deals out a machine's GPUs among those on it."""

import ipaddress
import os
import re
import shutil
import subprocess

import jax

from al_jax.errors import UserError

# The other hosts give up on one that has been silent for this long.
HEARTBEAT_SECONDS = 60


def join(coordinator: str | None, process_count: int | None, process_id: int | None) -> None:
    """Joins a job of several processes. JAX detects the cluster if no coordinator is named."""
    # We agree on signals ourselves; JAX's service would swallow SIGTERM.
    jax.config.update("jax_enable_preemption_service", False)
    jax.distributed.initialize(
        coordinator,
        process_count,
        process_id,
        local_device_ids=own_gpus(),
        cluster_detection_method="deactivate" if coordinator else None,
        coordinator_bind_address=coordinator if coordinator and _loopback(coordinator) else None,
        heartbeat_timeout_seconds=HEARTBEAT_SECONDS,
        shutdown_timeout_seconds=HEARTBEAT_SECONDS,
    )


def visible_gpus() -> list[str]:
    """The NVIDIA GPUs that this process may use, as CUDA_VISIBLE_DEVICES names them.

    Asking JAX would open them all.
    """
    if os.environ.get("JAX_PLATFORMS") == "cpu":
        return []
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        names = [name.strip() for name in os.environ["CUDA_VISIBLE_DEVICES"].split(",")]
        return [name for name in names if name not in ("", "-1", "NoDevFiles")]
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    listing = subprocess.run(query, capture_output=True, text=True, check=False).stdout
    return re.findall(r"^GPU-\S+", listing, re.MULTILINE)


def own_gpus() -> list[int] | None:
    """This process's share of the visible GPUs, by position, or None to leave them to JAX.

    By itself JAX opens every GPU in every process or, if it detects a cluster, exactly one.
    """
    count = len(visible_gpus())
    if not count or "JAX_LOCAL_DEVICE_IDS" in os.environ:
        return None
    rank, tasks = _place_on_node()
    if count < tasks or _is_bound_to_gpus():
        return list(range(count))
    if count % tasks:
        raise UserError(f"{tasks} tasks on this node cannot share its {count} GPUs evenly.")
    share = count // tasks
    return list(range(rank * share, (rank + 1) * share))


def _place_on_node() -> tuple[int, int]:
    """This task's rank among those of its node, and their number, under Open MPI or Slurm."""
    variables = os.environ
    if "OMPI_COMM_WORLD_LOCAL_SIZE" in variables:
        rank, tasks = (variables[f"OMPI_COMM_WORLD_LOCAL_{name}"] for name in ("RANK", "SIZE"))
        return int(rank), int(tasks)
    if "SLURM_STEP_TASKS_PER_NODE" not in variables:
        return 0, 1
    # "2(x3),1" is two tasks on each of three nodes, and one on a fourth.
    by_node: list[int] = []
    for tasks, nodes in re.findall(r"(\d+)(?:\(x(\d+)\))?", variables["SLURM_STEP_TASKS_PER_NODE"]):
        by_node += [int(tasks)] * int(nodes or 1)
    return int(variables["SLURM_LOCALID"]), by_node[int(variables["SLURM_NODEID"])]


def _is_bound_to_gpus() -> bool:
    """Whether Slurm shows each task only the GPUs that are its own."""
    binding = os.environ.get("SLURM_GPU_BIND", "")
    return "none" not in binding and bool(binding or "SLURM_GPUS_PER_TASK" in os.environ)


def _loopback(address: str) -> bool:
    host = address.rpartition(":")[0].strip("[]")
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
