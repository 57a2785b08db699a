"""How fast a run goes and how much memory it takes."""

import contextlib
import time

import psutil

from mahrl.core.arrays import Metrics
from mahrl.rollout.executor import Executor

MEMORY_SECONDS = 1.0


class Gauges:
    def __init__(self, executor: Executor, frames: int) -> None:
        self._executor = executor
        self._frames, self._time = frames, time.perf_counter()
        self._memory_time = -MEMORY_SECONDS
        self._memory: Metrics = {}
        self.rate = 0.0  # frames/s, smoothed for display

    def read(self, frames: int) -> Metrics:
        """Frames/s since the last reading; resident memory as of the last second."""
        now = time.perf_counter()
        seconds = now - self._time
        rate = (frames - self._frames) / seconds
        self.rate += (rate - self.rate) * (min(2 * seconds, 1) if self.rate else 1)
        self._frames, self._time = frames, now
        if now - self._memory_time >= MEMORY_SECONDS:
            self._memory_time = now
            self._memory["memory/main_mb"] = _resident_mb(None)
            self._memory["memory/workers_mb"] = sum(
                map(_resident_mb, self._executor.process_ids()), 0.0
            )
        return {"speed/frames_per_second": rate} | self._memory


def _resident_mb(process_id: int | None) -> float:
    with contextlib.suppress(psutil.Error):  # a worker can die at any time
        return psutil.Process(process_id).memory_info().rss / 1e6
    return 0.0
