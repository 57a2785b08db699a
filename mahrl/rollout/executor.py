"""Executors run jobs and return their results in order. They know no method."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Protocol

from mahrl.jobs import Job, Result
from mahrl.system.deadline import deadline

ATTEMPTS = 3  # at one job
STARTUP_SECONDS = 120.0  # on top of the timeout, for a new worker's imports


class Play(Protocol):
    def __call__(self, job: Job) -> Result: ...

    def warm_up(self) -> None: ...

    def close(self) -> None: ...


class Executor(ABC):
    """The caller may do other work between `submit` and `collect`."""

    width = 1  # how many jobs it runs at once

    @abstractmethod
    def submit(self, jobs: Sequence[Job]) -> None: ...

    @abstractmethod
    def collect(self) -> Result:
        """The results of the jobs submitted last, joined in order."""

    def process_ids(self) -> list[int]:
        """The processes that work for it on this machine."""
        return []

    @abstractmethod
    def close(self) -> None:
        """End everything that it started."""


class InlineExecutor(Executor):
    """Runs jobs in this process."""

    def __init__(self, play: Play, timeout: float) -> None:
        self._play, self._timeout = play, timeout
        self._jobs: Sequence[Job] = ()

    def submit(self, jobs: Sequence[Job]) -> None:
        self._jobs = jobs

    def collect(self) -> Result:
        results = []
        for job in self._jobs:
            with deadline(self._timeout):
                results.append(self._play(job))
        return Result.join(results)

    def close(self) -> None:
        self._play.close()
