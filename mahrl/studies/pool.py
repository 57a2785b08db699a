"""Runs cells side by side, in processes that stay, so that imports are paid for once.

The standard library's pool would rerun the user's script, and fail every cell if one process died.
"""

import contextlib
import os
import pickle
import select
import subprocess
import threading
from collections import deque
from collections.abc import Iterator, Sequence

from mahrl.studies.cell import Order, note_failure
from mahrl.studies.folder import CellRun
from mahrl.system import machine

POLL_SECONDS = 0.1  # between looks at a request to stop


class _Process:
    def __init__(self, cores: int) -> None:
        pipe, command = subprocess.PIPE, ["mahrl.studies.cell", os.getpid(), cores]
        self.popen = machine.start_module(*command, stdin=pipe, stdout=pipe, bufsize=0)
        assert self.popen.stdin
        assert self.popen.stdout
        self.orders, self.answers = self.popen.stdin, self.popen.stdout

    def give(self, order: Order) -> None:
        self.order = order
        with contextlib.suppress(BrokenPipeError):  # its death is noticed when it should answer
            self.orders.write(pickle.dumps(tuple(order)))

    def fileno(self) -> int:
        return self.answers.fileno()

    def close(self) -> int:
        self.orders.close()
        status = self.popen.wait()
        self.answers.close()
        return status


def in_parallel(orders: Sequence[Order], jobs: int, stop: threading.Event) -> Iterator[Order]:
    """Yields each order as it ends. On `stop`, running cells write a checkpoint and end."""
    jobs = min(jobs, machine.room_for(2))
    waiting, cores = deque(orders), max(machine.cores() // jobs, 1)
    busy: list[_Process] = []
    try:
        while (waiting or busy) and not stop.is_set():
            while waiting and len(busy) < jobs:
                busy.append(_Process(cores))
                busy[-1].give(waiting.popleft())
            for process in select.select(busy, [], [], POLL_SECONDS)[0]:
                order, alive = process.order, bool(process.answers.readline())
                if alive and waiting:
                    process.give(waiting.popleft())
                else:
                    busy.remove(process)
                    status = process.close()
                    if not alive and status:
                        note_failure(
                            CellRun(order.folder), f"its process ended with status {status}"
                        )
                yield order
        for process in busy:
            process.popen.terminate()
        for process in busy:
            process.close()
    finally:
        for process in busy:
            process.popen.kill()
            process.close()
