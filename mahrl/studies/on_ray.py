"""Runs a study's cells as Ray tasks, on nodes that share its folder."""

import os
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from mahrl import machine
from mahrl.rollout.cluster import connected
from mahrl.rollout.executor import ATTEMPTS
from mahrl.studies.cell import Order, carry_out, note_failure
from mahrl.studies.folder import CellRun
from mahrl.studies.pool import POLL_SECONDS


def _task(order: Order, working_folder: str, cores: int) -> None:
    if not Path(order.folder).is_dir():
        raise FileNotFoundError(f"this node does not see {order.folder}; use a shared file system")
    os.chdir(working_folder if Path(working_folder).is_dir() else order.folder)
    machine.use_at_most(cores)
    carry_out(order)


def on_ray(
    orders: Sequence[Order], address: str | None, jobs: int, cores: int, stop: threading.Event
) -> Iterator[Order]:
    """Yields each order as it ends. A cell whose node is lost resumes on another."""
    waiting, busy = deque(orders), dict[Any, Order]()
    with connected(address) as ray:
        task = ray.remote(_task).options(num_cpus=cores, max_retries=ATTEMPTS)
        try:
            while (waiting or busy) and not stop.is_set():
                while waiting and len(busy) < jobs:
                    Path(waiting[0].folder).mkdir(parents=True, exist_ok=True)
                    busy[task.remote(waiting[0], str(Path.cwd()), cores)] = waiting[0]
                    waiting.popleft()
                for answer in ray.wait(list(busy), timeout=POLL_SECONDS)[0]:
                    try:
                        ray.get(answer)
                    except ray.exceptions.RayError as error:
                        note_failure(CellRun(busy[answer].folder), str(error))
                    yield busy.pop(answer)
        finally:
            for answer in busy:
                ray.cancel(answer, force=True)
