"""Plays episodes in this process, and turns them into demonstrations."""

import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from datetime import datetime

import numpy as np

from mahrl.core.arrays import Seeds
from mahrl.demos.store import Demonstration
from mahrl.domains.base import DomainSettings
from mahrl.jobs import Job, Table, rows_of
from mahrl.policies.base import Policy
from mahrl.replay.planes import Planes
from mahrl.rollout.lockstep import roll_out

_THE_PLAYERS_OWN = ("memory", "option")


class Recorder:
    def __init__(self, world: DomainSettings, source: str) -> None:
        self.world, self.spec, self._source = world, world.spec(), source
        self.planes = Planes(self.spec)

    def job(self, seeds: Seeds) -> Job:
        return replace(Job.greedy({}, seeds, record=True), with_states=self.spec.state_size > 0)

    def played(self, policy: Policy, seeds: Seeds) -> Iterator[Demonstration]:
        """One for each seed. An episode of pictures is large, so those are played one by one."""
        at_once = 1 if self.spec.picture else self.world.batch_episodes(self.spec)
        with closing(self.world.build()) as domain:
            for job in self.job(seeds).split(at_once):
                start = time.perf_counter()
                result = roll_out(job, policy, domain)
                pace, ends = (time.perf_counter() - start) / result.frames, result.lengths.cumsum()
                for seed, end, length in zip(job.seeds[0], ends, result.lengths, strict=True):
                    frames = rows_of(result.transitions, slice(end - length, end))
                    yield self.demonstration(frames, int(seed), float(pace * length), finished=True)

    def demonstration(
        self, frames: Table, seed: int, seconds: float, finished: bool
    ) -> Demonstration:
        frames = self.planes.packed({k: v for k, v in frames.items() if k not in _THE_PLAYERS_OWN})
        is_last = np.arange(len(frames["acted"]))[:, None] == len(frames["acted"]) - 1
        frames["truncated"] = frames["truncated"] | (
            is_last & frames["acted"] & ~frames["terminated"]
        )
        date = datetime.now().astimezone().isoformat(timespec="seconds")
        about = self.world.title, self._source, date, round(seconds, 3), finished, seed
        return Demonstration(*about, self.spec, frames)
