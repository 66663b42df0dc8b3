"""Numbered Orbax checkpoints: a nested dict of NumPy arrays and a JSON record.

Training state is the same on every host, so one process reads and writes for all.
"""

import contextlib
import logging
import time
import zlib
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath
from orbax.checkpoint.checkpoint_managers import LatestN

from al_jax.errors import UserError
from al_jax.utils.files import content_key

log = logging.getLogger(__name__)


class Checkpoints:
    def __init__(self, folder: epath.Path, keep: int | None = None, read_only: bool = False):
        self.folder = folder
        if not read_only:
            folder.mkdir(parents=True, exist_ok=True)
        options = ocp.CheckpointManagerOptions(
            create=False,
            read_only=read_only,
            cleanup_tmp_directories=not read_only,
            preservation_policy=LatestN(keep) if keep else None,
            multiprocessing_options=ocp.options.MultiprocessingOptions(
                primary_host=0, active_processes={0}
            ),
        )
        self._manager = ocp.CheckpointManager(folder, options=options)

    def numbers(self) -> list[int]:
        return sorted(self._manager.all_steps())

    def save(self, arrays: dict, record: dict, number: int | None = None) -> None:
        """Starts to write in the background, by default under the next number."""
        self.wait()
        numbers = self.numbers()
        if number is None:
            number = max(numbers, default=0) + 1
        with self._writing():
            # Orbax writes nothing at or below its latest number.
            for stale in [other for other in numbers if other >= number]:
                self._manager.delete(stale)
            parts = ocp.args.Composite(
                arrays=ocp.args.StandardSave(arrays),
                record=ocp.args.JsonSave({"record": record, "checksum": _checksum(arrays, record)}),
            )
            self._manager.save(number, args=parts, force=True)

    def wait(self) -> None:
        with self._writing():
            self._manager.wait_until_finished()

    def restore(self, number: int) -> dict[str, Any]:
        """The `arrays` and `record` saved under `number`."""
        parts = ocp.args.Composite(arrays=ocp.args.StandardRestore(), record=ocp.args.JsonRestore())
        try:
            found = self._manager.restore(number, args=parts)
            arrays, record = found["arrays"], found["record"]["record"]
            if _checksum(arrays, record) != found["record"]["checksum"]:
                raise ValueError("checksum mismatch")
        except Exception as error:  # Orbax and TensorStore raise many kinds.
            raise UserError(
                f"The checkpoint {self.folder / str(number)} is missing or damaged."
            ) from error
        return {"arrays": arrays, "record": record}

    def restore_latest(self) -> dict[str, Any] | None:
        """The newest whole checkpoint, or None if there has never been one."""
        numbers = self.numbers()[::-1]
        for position, number in enumerate(numbers):
            try:
                found = self.restore(number)
            except UserError as error:
                log.warning("%s", error)
                continue
            if position:
                log.warning("Continuing from %s.", self.folder / str(number))
                self._set_aside(numbers[:position])
            return found
        if numbers:
            raise UserError(
                f"No checkpoint in {self.folder} can be read. "
                "Restore one from a backup, or start again in a new work directory."
            )
        return None

    def _set_aside(self, numbers: list[int]) -> None:
        """Keeps damaged checkpoints from counting among those that pruning spares."""
        for number in numbers:
            (self.folder / str(number)).rename(self.folder / f"damaged.{number}.{time.time_ns()}")
        self._manager.reload()

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
            reason = str(error).partition("\n")[0].partition(" [")[0]
            raise UserError(
                f"Cannot write a checkpoint in {self.folder}; the earlier ones are whole. {reason}"
            ) from error


def _checksum(arrays: dict, record: dict) -> int:
    checksum = int(content_key(record)[:8], 16)
    for leaf in jax.tree.leaves(arrays):
        checksum = zlib.crc32(np.ascontiguousarray(leaf).data, checksum)
    return checksum
