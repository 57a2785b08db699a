"""A run's metrics, written to `metrics.jsonl` and to TensorBoard, one row for each frame count."""

import contextlib
import json
import os
import time
from typing import Any

from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.record_writer import RecordWriter

from mahrl.core.arrays import Metrics, State
from mahrl.runs.folder import RunFolder

FLUSH_SECONDS = 2.0

# TensorBoard opens on whichever group sorts first, and lists its tags first beside hyperparameters.
FIRST_GROUP = "at_a_glance"
_AT_A_GLANCE = {
    tag: f"{FIRST_GROUP}/{tag.replace('/', '_')}"
    for tag in ("test/return", "test/success", "train/return", "validation/return")
}

ALL_LOGGED = 512  # generations
ROWS_IN_A_DOUBLING = 128  # after those


def stride(generation: int) -> int:
    """How many generations there are to a logged one by now."""
    return (
        1 if generation < ALL_LOGGED else (1 << generation.bit_length()) // (2 * ROWS_IN_A_DOUBLING)
    )


class MetricsLog:
    """Metrics gather in a row until `commit`. Given a `state`, it first drops all that is later.

    Events go straight to tensorboardX's record writer, a row to an event. Its SummaryWriter would
    pickle each scalar through a queue, which costs more than a generation.
    """

    def __init__(self, run: RunFolder, state: State | None) -> None:
        self._run = run
        self._row: Metrics = state["row"] if state else {}
        sizes: dict[str, int] = state["sizes"] if state else {}
        for file in [run.metrics_file, *run.path.glob("events.out.tfevents.*.mahrl")]:
            if file.name not in sizes:
                file.unlink(missing_ok=True)
            elif file.exists() and file.stat().st_size > sizes[file.name]:
                os.truncate(file, sizes[file.name])

        self._lines = run.metrics_file.open("a", encoding="utf-8")
        name = f"events.out.tfevents.{time.time_ns()}.mahrl"
        self._events = RecordWriter(str(run.path.absolute() / name))
        self._write_event(Event(file_version="brain.Event:2"))
        # An open TensorBoard has read what was just dropped; this tells it to forget that too.
        restart = SessionLog(status=SessionLog.START)
        self._write_event(Event(step=self._first_unwritten_frame(), session_log=restart))
        self._flushed = time.monotonic()

    def _first_unwritten_frame(self) -> int:
        """Once the logs are thinned, a checkpoint seldom holds an open row."""
        if self._row:
            return int(self._row["frames"])
        rows = self._run.metrics_file.read_bytes().splitlines()
        with contextlib.suppress(ValueError, LookupError):  # none yet, or a damaged one
            return int(json.loads(rows[-1])["frames"]) + 1
        return 0

    def add(self, frames: int, generation: int, metrics: Metrics) -> None:
        if self._row.get("frames", frames) != frames:
            self.commit()
        self._row |= {"frames": frames, "generation": generation} | metrics

    def commit(self) -> None:
        row, self._row = self._row, {}
        if not row:
            return
        self._lines.write(json.dumps(row) + "\n")
        event = Event(step=int(row.pop("frames")))
        row |= {copy: row[tag] for tag, copy in _AT_A_GLANCE.items() if tag in row}
        for tag, value in row.items():
            event.summary.value.add(tag=tag, simple_value=value)
        self._write_event(event)
        if time.monotonic() - self._flushed > FLUSH_SECONDS:
            self._flush()

    def add_summary(self, frames: int, summary: Any) -> None:
        """For TensorBoard alone."""
        self._write_event(Event(step=frames, summary=summary))

    def _write_event(self, event: Event) -> None:
        event.wall_time = time.time()
        self._events.write(event.SerializeToString())

    def _flush(self) -> None:
        self._lines.flush()
        self._events.flush()
        self._flushed = time.monotonic()

    def state(self) -> State:
        self._flush()
        os.fsync(self._lines.fileno())
        logs = [self._run.metrics_file, *self._run.path.glob("events.out.tfevents.*.mahrl")]
        return {"row": self._row, "sizes": {file.name: file.stat().st_size for file in logs}}

    def close(self) -> None:
        try:
            self.commit()
        finally:
            self._events.close()
            self._lines.close()
