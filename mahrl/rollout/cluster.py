"""Runs jobs on the actors of a Ray cluster that the user has started."""

import logging
import os
import pickle
import socket
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from mahrl.errors import InputError, RunError
from mahrl.jobs import Job, Result
from mahrl.rollout.executor import ATTEMPTS, STARTUP_SECONDS, Executor, Play

log = logging.getLogger(__name__)


@contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """Gives the `ray` module. It never starts a cluster, and leaves a user's connection open."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ModuleNotFoundError:
        raise InputError("executor: ray needs its extra: pip install 'mahrl[ray]'") from None
    if ray.is_initialized():
        yield ray
        return
    address = address or os.environ.get("RAY_ADDRESS", "")
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal()):
        raise InputError("ray_address: should be the HOST:PORT that `ray start --head` prints")
    _knock(host.removeprefix("ray://").strip("[]"), int(port))
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ray.exceptions.RayError, ConnectionError, RuntimeError) as error:
        raise InputError(f"ray_address: cannot join the cluster at {address}: {error}") from None
    try:
        yield ray
    finally:
        ray.shutdown()


def _knock(host: str, port: int) -> None:
    """Ray itself would go on trying for minutes."""
    try:
        socket.create_connection((host, port), timeout=10).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"ray_address: nothing answers at {host}:{port}: {error}") from None


class _Actor:
    """Messages are our own pickles, since Ray's arrays would arrive read-only."""

    def __init__(self, play: bytes) -> None:
        self._recipe, self._play = play, None

    def play(self, jobs: bytes) -> bytes:
        play = self._play = self._play or pickle.loads(self._recipe)
        return pickle.dumps([play(job) for job in pickle.loads(jobs)], protocol=5)


class RayExecutor(Executor):
    """Job n goes to actor n % workers. With no number given, there is one for each useful CPU."""

    def __init__(
        self, play: Play, address: str | None, workers: int | None, useful: int, timeout: float
    ) -> None:
        self._exits, self._play, self._timeout = ExitStack(), pickle.dumps(play), timeout
        self._ray = self._exits.enter_context(connected(address))
        free = int(self._ray.available_resources().get("CPU", 0))
        self.width = workers or max(min(free, useful), 1)
        self._actors = [self._new_actor(reserves=i < free) for i in range(self.width)]
        self._slots: list[set[int]] = [set() for _ in self._actors]
        self._owed: dict[Any, tuple[int, float]] = {}  # each answer's actor and deadline

    def _new_actor(self, reserves: bool) -> Any:
        """One that reserves no CPU can start even on a cluster that is full, or has shrunk."""
        options = {"num_cpus": int(reserves), "scheduling_strategy": "SPREAD"}
        return self._ray.remote(_Actor).options(**options).remote(self._play)

    def submit(self, jobs: Sequence[Job]) -> None:
        self._jobs = jobs
        for number in range(min(self.width, len(jobs))):
            self._give(number)

    def _give(self, number: int) -> None:
        jobs = [job.for_holder_of(self._slots[number]) for job in self._jobs[number :: self.width]]
        answer = self._actors[number].play.remote(pickle.dumps(jobs, protocol=5))
        self._owed[answer] = number, time.monotonic() + len(jobs) * self._timeout + STARTUP_SECONDS

    def collect(self) -> Result:
        results: list[Any] = [None] * len(self._jobs)
        failures: Counter[int] = Counter()
        while self._owed:
            overdue = min(self._owed, key=lambda answer: self._owed[answer][1])
            seconds = max(self._owed[overdue][1] - time.monotonic(), 0)
            [answer] = self._ray.wait(list(self._owed), timeout=seconds)[0] or [overdue]
            number, _ = self._owed.pop(answer)
            try:
                results[number :: self.width] = pickle.loads(self._ray.get(answer, timeout=1))
            except self._ray.exceptions.RayError as error:
                failures[number] += 1
                if failures[number] == ATTEMPTS:
                    raise RunError(
                        f"a job failed {ATTEMPTS} times. The last time: {error}"
                    ) from None
                log.warning("a Ray actor failed (%s); running its jobs again", type(error).__name__)
                self._ray.kill(self._actors[number])
                self._actors[number], self._slots[number] = self._new_actor(reserves=False), set()
                self._give(number)
        return Result.join(results)

    def close(self) -> None:
        with self._exits:
            while self._actors:
                self._ray.kill(self._actors.pop())
