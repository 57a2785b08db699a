"""Executors run jobs and return their results in order. They know no method."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from mahrl.jobs import Job, Result

Play = Callable[[Job], Result]


class Executor(ABC):
    """The caller may do other work between `submit` and `collect`."""

    @abstractmethod
    def submit(self, jobs: Sequence[Job]) -> None: ...

    @abstractmethod
    def collect(self) -> Result:
        """The results of the jobs submitted last, joined in order."""

    def process_ids(self) -> list[int]:
        """The processes that work for it on this machine."""
        return []

    def close(self) -> None:  # noqa: B027
        """End everything that it started."""


class InlineExecutor(Executor):
    """Runs jobs in this process."""

    def __init__(self, play: Play) -> None:
        self._play = play
        self._jobs: Sequence[Job] = ()

    def submit(self, jobs: Sequence[Job]) -> None:
        self._jobs = jobs

    def collect(self) -> Result:
        return Result.join([self._play(job) for job in self._jobs])
