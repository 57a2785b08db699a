"""Counts a run's frames, and keeps its jobs within `budget.frames`."""

import sys
from collections import deque
from dataclasses import dataclass, replace

from mahrl.core.context import Clock
from mahrl.jobs import Job, Result

LEAST_SPENT = 0.95  # of a budget of frames that ends a run


@dataclass
class Counters(Clock):
    longest: int = 0  # episode, in training and validation
    mean_length: float = 0.0  # of the episodes that the latest generation ended


class FrameBudget:
    """`frames` is None if there is no limit; `stated` is the domain's own limit on an episode."""

    def __init__(self, frames: int | None, stated: int | None, counters: Counters) -> None:
        self.frames, self._stated, self.counters = frames, stated, counters

    @property
    def room(self) -> int:
        return self.frames - self.counters.frames if self.frames else sys.maxsize

    @property
    def slack(self) -> int:
        """The frames that may be left unspent."""
        return int((1 - LEAST_SPENT) * (self.frames or 0))

    @property
    def most_steps(self) -> int:
        """The most that an episode can take, or a guess if the domain does not say."""
        stated, longest = self._stated, self.counters.longest
        return max(stated, longest) if stated else max(2 * longest, 1)

    @property
    def likely_steps(self) -> int:
        """The same, for episodes that seldom come near the domain's limit."""
        return min(self.most_steps, 2 * self.counters.longest or self.most_steps)

    def count(self, result: Result) -> None:
        counters = self.counters
        counters.frames += result.frames
        in_flight = int(result.carry["times"].max()) if result.carry else 0
        counters.longest = max(counters.longest, int(result.lengths.max(initial=0)), in_flight)

    def shortened(self, job: Job, reserve: int) -> Job:
        """The job, stopped in time to leave `reserve` frames."""
        room = max(self.room - reserve, 0) // job.seeds.size
        if self.frames is None or job.start is None:
            return replace(job, most_steps=self.frames and room)
        return replace(job, start=replace(job.start, steps=min(job.steps or room, room)))


class Waves:
    """The parts of a job, in order, sized so that all of them leave `reserve` frames.

    Most episodes end before their limit, so a job whose worst case would pass the budget is
    played a few episodes at a time. One is cut short only if the frames really run out.
    """

    def __init__(self, job: Job, budget: FrameBudget, reserve: int) -> None:
        self._parts, self.waiting = deque([job]), job.seeds.size
        self._is_limited = budget.frames is not None and not job.segment
        self._room, self._steps = budget.room - reserve, budget.most_steps
        self._usual = max(int(budget.counters.mean_length), 1)

    def next(self, spent: int = 0) -> Job:
        """`spent` is what the part before took."""
        self._room -= spent
        part, room, steps = self._parts.popleft(), self._room, self._steps
        held = steps  # for each episode that must wait
        if self._is_limited and self.waiting * steps > room:
            held = min(self._usual, room // self.waiting)
            at_once = max((room - self.waiting * held) // (steps - held), 1)
            if part.seeds.size > at_once:
                part, *rest = part.split(at_once)
                self._parts.extendleft(reversed(rest))
        self.waiting -= part.seeds.size
        if not self._is_limited:
            return part
        return replace(part, most_steps=(room - self.waiting * held) // part.seeds.size)
