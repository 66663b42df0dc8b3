"""Everything that depends on how many devices and hosts there are."""

import contextlib
import dataclasses
import importlib.util
import logging
import math
import os
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import serialization
from jax import lax
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from al_jax.errors import UserError

log = logging.getLogger(__name__)
T = TypeVar("T")
AXIS = "devices"
# Each holds a copy of the training state.
MOST_CPU_DEVICES = 8
_cores_are_devices = False


@dataclasses.dataclass(frozen=True)
class Devices:
    """The devices that share each batch: `jit` on one of them, `pmap` on several."""

    count: int = dataclasses.field(default_factory=jax.device_count)

    def compile(
        self, function: Callable, sharded: tuple[bool, ...], donate: tuple[int, ...] = ()
    ) -> Callable:
        """Compiles `function`, whose result must be the same on every device.

        Arguments marked in `sharded` come from `shard`, and the rest from `replicate`.
        """
        if self.count == 1:
            return jax.jit(function, donate_argnums=donate)
        # pmap wants one mapped argument, and a step on a resident pool has none.
        placeholder = self.shard(np.arange(self.count), np.asarray)
        mapped = jax.pmap(
            lambda *arguments: function(*arguments[:-1]),
            AXIS,
            in_axes=tuple(0 if flag else None for flag in (*sharded, True)),
            out_axes=None,
            donate_argnums=donate,
            devices=self._local() if jax.process_count() == 1 else None,
        )
        # With several calls queued, XLA's CPU collectives can run out of threads and deadlock.
        finish = (lambda outputs: outputs) if on_accelerator() else jax.block_until_ready
        return lambda *arguments: finish(mapped(*arguments, placeholder))

    def replicate(self, tree: Any) -> Any:
        return jax.device_put(tree, self._sharding())

    def shard(self, rows: np.ndarray, read: Callable[[np.ndarray], np.ndarray]) -> jax.Array:
        """Deals out the last axis of `rows`, and gives each local device `read` of its share."""
        if self.count == 1:
            return self.replicate(read(rows))
        shares = np.stack(np.split(rows, self.count, axis=-1))
        local = np.split(shares, jax.process_count())[jax.process_index()]
        return jax.device_put(read(local), self._sharding(AXIS))

    def _local(self) -> list[Any]:
        return jax.local_devices()[: self.count]

    def _sharding(self, *axes: str) -> NamedSharding:
        return NamedSharding(Mesh(np.array(self._local()), (AXIS,)), PartitionSpec(*axes))

    # The methods below are for use inside a compiled function.

    def own(self, batch: jax.Array) -> jax.Array:
        """This device's rows of a global batch."""
        if self.count == 1:
            return batch
        size = len(batch) // self.count
        return lax.dynamic_slice_in_dim(batch, lax.axis_index(AXIS) * size, size)

    def gather(self, rows: T) -> T:
        """The global batch, from each device's rows."""
        return rows if self.count == 1 else lax.all_gather(rows, AXIS, tiled=True)

    def mean(self, tree: T) -> T:
        return tree if self.count == 1 else lax.pmean(tree, AXIS)

    def keys(self, key: jax.Array, size: int, first: jax.Array | int = 0) -> jax.Array:
        """A key for each of this device's `size` rows, the same whatever the device count."""
        rows = first + self.own(jnp.arange(size * self.count))
        return jax.vmap(jax.random.fold_in, in_axes=(None, 0))(key, rows)


def tune_cpu() -> None:
    """Before JAX starts, makes devices of the cores, unless there are others or a set number.

    XLA spreads small operations over cores poorly, and a share of the batch for each does better.
    """
    global _cores_are_devices
    if any(importlib.util.find_spec(plugin) for plugin in ("jax_plugins", "libtpu")):
        return
    flags = os.environ.get("XLA_FLAGS", "")
    # This halves a step's memory. XLA aborts on a flag that it has dropped, hence the bound.
    if jax.__version_info__ < (0, 13) and "scheduler_type" not in flags:
        os.environ["XLA_FLAGS"] = (
            f"--xla_cpu_scheduler_type=CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED {flags}"
        )
    if "JAX_NUM_CPU_DEVICES" in os.environ or "device_count" in flags:
        return
    jax.config.update("jax_num_cpu_devices", min(1 << cores().bit_length() - 1, MOST_CPU_DEVICES))
    _cores_are_devices = True


def cores() -> int:
    """Those that this process may use, which under Slurm are fewer than the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def devices_for(model: str, batch_size: int) -> Devices:
    """All of them, or of the cores that we made devices of, as many as suit the recipe."""
    if on_accelerator() or not _cores_are_devices:
        return Devices()
    # A user's own model may normalise each device's share apart.
    return Devices(1 if ":" in model else math.gcd(jax.device_count(), batch_size))


def on_accelerator() -> bool:
    return jax.default_backend() != "cpu"


def compute_dtype(precision: str) -> np.dtype:
    if precision != "auto":
        return jnp.dtype(precision)
    device = jax.local_devices()[0]
    # NVIDIA cards before Ampere only emulate bfloat16.
    emulated = str(getattr(device, "compute_capability", "")).startswith(("5.", "6.", "7."))
    return jnp.dtype("bfloat16" if on_accelerator() and not emulated else "float32")


def describe(precision: str) -> str:
    """The job's devices and what `precision` means on them, as in "2 CPU cores, in float32"."""
    if on_accelerator():
        devices = f"{jax.device_count()} × {jax.local_devices()[0].device_kind}"
    elif cores() == 1:
        devices = "1 CPU core"
    else:
        devices = f"{cores()} CPU cores"
    if jax.process_count() > 1:
        devices += f" in {'' if on_accelerator() else 'each of '}{jax.process_count()} processes"
    return f"{devices}, in {compute_dtype(precision).name}"


def announce(precision: str) -> None:
    """Every command that computes starts with this, so that a lost accelerator shows at once."""
    log.info("Computing on %s.", describe(precision))


def resident_bytes() -> int:
    """How large a pool may be and still stay on the device."""
    memory = jax.local_devices()[0].memory_stats()
    # A CPU reads a memory map as fast as a copy, so it keeps only small pools.
    return int(memory["bytes_limit"] * 0.4) if memory else 256 * 2**20


@contextlib.contextmanager
def plain_device_errors() -> Iterator[None]:
    """Words the two failures that are not bugs: full device memory, and a lost host."""
    try:
        yield
    except UserError:
        raise
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        if "RESOURCE_EXHAUSTED" in reason:
            raise UserError(f"Lower the batch or image size, or add devices. {reason}") from error
        if any(library in reason for library in ("Gloo", "NCCL")):
            raise UserError(f"Lost contact with another host. {reason}") from error
        raise


def is_leader() -> bool:
    return jax.process_index() == 0


def host_max(*values: float) -> list[float]:
    """The largest of each value over all processes, so that they take the same decision."""
    if jax.process_count() == 1:
        return list(values)
    return multihost_utils.process_allgather(np.array(values, np.float32)).max(axis=0).tolist()


def from_leader(function: Callable[[], T]) -> T:
    """Calls `function` in process 0 alone; every process gets its result or its UserError.

    The result may hold dicts, lists, strings, numbers and NumPy arrays.
    """
    if jax.process_count() == 1:
        return function()
    message = b""
    if is_leader():
        try:
            outcome: dict[str, Any] = {"result": function()}
        except UserError as error:
            outcome = {"error": str(error)}
        message = serialization.msgpack_serialize(outcome)
    # Rounding the length up keeps the number of compiled broadcasts small.
    length = int(multihost_utils.broadcast_one_to_all(np.int32(len(message))))
    padded = np.frombuffer(message.ljust(1 << max(10, length.bit_length())), np.uint32)
    received = multihost_utils.broadcast_one_to_all(padded).tobytes()[:length]
    outcome = serialization.msgpack_restore(received)
    if "error" in outcome:
        raise UserError(outcome["error"])
    return outcome["result"]
