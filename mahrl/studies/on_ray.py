"""Runs a study's cells as Ray tasks, on nodes that share its folder."""

import os
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from mahrl.errors import InputError
from mahrl.rollout.cluster import connected
from mahrl.rollout.executor import ATTEMPTS
from mahrl.studies.cell import Order, carry_out, note_failure
from mahrl.studies.folder import CellRun
from mahrl.studies.pool import POLL_SECONDS
from mahrl.system import machine


def _task(order: Order, working_folder: str, cores: int) -> None:
    if not Path(order.folder).is_dir():
        raise FileNotFoundError(f"this node does not see {order.folder}; use a shared file system")
    os.chdir(working_folder if Path(working_folder).is_dir() else order.folder)
    machine.use_at_most(cores)
    carry_out(order)


def _gpus(order: Order) -> int:
    return int(order.device == "cuda")


def _refuse_unplaceable(ray: Any, cores: int, gpus: int) -> None:
    """Ray would keep such a task waiting for ever."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    nodes = [each for each in nodes if each.get("GPU", 0) >= gpus]
    if not nodes:
        raise InputError("device: no node of the Ray cluster has a GPU; add one, or use device=cpu")
    # With no CPUs at all, a cluster is waiting for its nodes.
    if 0 < (most := max(each.get("CPU", 0) for each in nodes)) < cores:
        raise InputError(
            f"workers: a cell needs {cores} CPUs on one node, and the most that a node of the "
            f"Ray cluster {'with a GPU ' * gpus}has is {most:g}"
        )


def on_ray(
    orders: Sequence[Order], address: str | None, jobs: int, cores: int, stop: threading.Event
) -> Iterator[Order]:
    """Yields each order as it ends. A cell whose node is lost resumes on another."""
    waiting, busy = deque(orders), dict[Any, Order]()
    with connected(address) as ray:
        _refuse_unplaceable(ray, cores, max(map(_gpus, orders), default=0))
        task = ray.remote(_task)
        try:
            while (waiting or busy) and not stop.is_set():
                while waiting and len(busy) < jobs:
                    order = waiting.popleft()
                    Path(order.folder).mkdir(parents=True, exist_ok=True)
                    placed = task.options(
                        num_cpus=cores, num_gpus=_gpus(order), max_retries=ATTEMPTS
                    )
                    busy[placed.remote(order, str(Path.cwd()), cores)] = order
                for answer in ray.wait(list(busy), timeout=POLL_SECONDS)[0]:
                    try:
                        ray.get(answer)
                    except ray.exceptions.RayError as error:
                        note_failure(CellRun(busy[answer].folder), str(error))
                    yield busy.pop(answer)
        finally:
            for answer in busy:
                ray.cancel(answer, force=True)
