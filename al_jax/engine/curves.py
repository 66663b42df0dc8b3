"""TensorBoard curves.

SummaryWriter writes from a thread, and blocks the run for good if a full disk kills that thread.
This writes from the caller, where the error surfaces.
"""

import time
from typing import Any

from etils import epath

# An object store takes the whole file again on each flush.
FLUSH_SECONDS = 20


class Curves:
    def __init__(self, folder: epath.Path, step: int) -> None:
        """Points after `step` in earlier files belong to lost work, and TensorBoard drops them."""
        from tensorboardX.event_file_writer import EventsWriter
        from tensorboardX.proto import event_pb2

        folder.mkdir(parents=True, exist_ok=True)
        self._writer, self._event = EventsWriter(str(folder / "events")), event_pb2.Event
        self._flushed = time.monotonic()
        self._write(step + 1, session_log={"status": "START"})

    def plot(self, step: int, values: dict[str, float]) -> None:
        points = [{"tag": name, "simple_value": value} for name, value in values.items()]
        self._write(step, summary={"value": points})
        if time.monotonic() - self._flushed > FLUSH_SECONDS:
            self._writer.flush()
            self._flushed = time.monotonic()

    def close(self) -> None:
        self._writer.close()

    def _write(self, step: int, **content: Any) -> None:
        self._writer.write_event(self._event(wall_time=time.time(), step=step, **content))
