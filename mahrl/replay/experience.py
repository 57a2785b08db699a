"""Whole episodes' frames with their returns, for self-imitation."""

import numpy as np
from numpy.random import Generator

from mahrl.core.arrays import Array, Doubles, Ints, State
from mahrl.jobs import Table, join_tables, rows_of
from mahrl.replay.priorities import SumTrees
from mahrl.replay.ring import Ring


class Experience:
    """The latest frames, each with a weight by which it is drawn."""

    def __init__(self, capacity: int) -> None:
        self.ring, self._tree = Ring(capacity), SumTrees(1, capacity)

    def __len__(self) -> int:
        return len(self.ring)

    @property
    def weights(self) -> Doubles:
        return self._tree.weights[0, : len(self)]

    def add(self, frames: Table, weights: Doubles) -> None:
        rows = self.ring.add(frames)
        self.reweigh(rows, weights[-len(rows) :])

    def draw(self, count: int, rng: Generator) -> Ints:
        rows: Ints = self._tree.draw(rng.random((1, count)))[0][0]
        return rows

    def reweigh(self, rows: Ints, weights: Doubles) -> None:
        self._tree.set(rows[None], weights[None])

    def state(self) -> State:
        return {"ring": self.ring.state(), "weights": self.weights}

    def load(self, state: State) -> None:
        self.ring.load(state["ring"])
        self.reweigh(np.arange(len(self)), state["weights"])


class Unfinished:
    """Holds the frames of episodes in flight. Their column "episode" is the env's number."""

    def __init__(self) -> None:
        self.frames: Table = {}

    def finished_by(self, segment: Table) -> Table:
        """Take in a segment, and give out the episodes that it ends, end to end."""
        frames = join_tables([each for each in (self.frames, segment) if each])
        order = frames["episode"].argsort(kind="stable")
        going_on: Array = np.any(
            frames["acted"] & ~frames["terminated"] & ~frames["truncated"], axis=1
        )
        envs, places = frames["episode"][order], np.arange(len(order))
        last_end = np.full(envs[-1] + 1, -1)
        np.maximum.at(last_end, envs, np.where(going_on[order], -1, places))
        done = places <= last_end[envs]
        self.frames = rows_of(frames, order[~done])
        return rows_of(frames, order[done])
