"""Replay for stacked learners, with n-step returns and priorities."""

from collections.abc import Callable, Iterator
from operator import itemgetter

import numpy as np
from numpy.random import Generator

from mahrl.core.arrays import Array, Doubles, Flags, Ints, State
from mahrl.jobs import Table
from mahrl.replay.planes import unpack
from mahrl.replay.priorities import SumTrees
from mahrl.replay.ring import Ring

_KEPT = (
    "observations",
    "action_mask",
    "actions",
    "acted",
    "rewards",
    "bonuses",
    "terminated",
    "truncated",
    "next_observations",
    "next_action_mask",
    "next_times",
    "states",
    "next_states",
    "domain_rewards",
    "distance_rewards",
)
_PAID, _RAW = ("rewards", "bonuses", "terminated"), itemgetter("rewards")


class StreamReplay:
    """Holds single steps in order of time, so that a row's successor lies `streams` rows on.

    N-step returns are summed when rows are drawn, and stop at an episode's end or the newest step.
    """

    def __init__(self, learners: int, streams: int, steps: int) -> None:
        self._streams, self._learners = streams, np.arange(learners)[:, None]
        self.ring = Ring(steps * streams)  # columns [rows, learners, ...]
        self.trees = SumTrees(learners, self.ring.capacity)
        self._top = np.ones((learners, 1))  # the highest weight so far, which new rows get

    def add(self, table: Table, drawn: Flags | None = None) -> None:
        """Append columns [learners, steps, streams, ...].

        Only rows that are `drawn` have weight; by default, those in which an agent acted.
        """
        learners, steps, streams = table["acted"].shape
        flat = {k: v.reshape(learners, steps * streams, *v.shape[3:]) for k, v in table.items()}
        rows = self.ring.add({name: flat[name].swapaxes(0, 1) for name in _KEPT if name in flat})
        counted = flat["acted"] if drawn is None else drawn.reshape(learners, -1)
        self.trees.set(np.tile(rows, (learners, 1)), counted[:, -len(rows) :] * self._top)

    def in_order(self, most: int) -> Iterator[Ints]:
        """All rows from the oldest on, as [steps, streams], about so many at a time."""
        ring, steps = self.ring, max(most // self._streams, 1)
        rows = (np.arange(ring.added - len(ring), ring.added) % ring.capacity).reshape(
            -1, self._streams
        )
        return (rows[first : first + steps] for first in range(0, len(rows), steps))

    def draw(self, count: int, rng: Generator) -> tuple[Ints, Doubles]:
        """Rows [learners, count] and their weights, which are 0 for a learner with no rows."""
        return self.trees.draw(rng.random((len(self._learners), count)))

    def reweigh(self, rows: Ints, weights: Doubles) -> None:
        self.trees.set(rows, weights)
        self._top = np.maximum(self._top, weights.max(axis=1, keepdims=True))

    def take(self, name: str, rows: Ints, learners: Ints | None = None) -> Array:
        """[*rows.shape, ...] for rows [learners, count], or for any rows of other `learners`."""
        column, owners = self.ring.columns[name], self._learners if learners is None else learners
        flat = column.reshape(len(column) * len(self._learners), *column.shape[2:])
        return unpack(flat.take(rows * len(self._learners) + owners, axis=0))

    def payments(self, rows: Ints) -> Table:
        """The columns that decide what those rows are worth."""
        return {name: self.take(name, rows) for name in _PAID if name in self.ring.columns}

    def look_ahead(
        self, rows: Ints, n: int, gamma: float, worth: Callable[[Table], Doubles] = _RAW
    ) -> tuple[Doubles, Doubles, Ints]:
        """Up to n discounted rewards, the discount of what follows them, and the last row used."""
        ring, last = self.ring, rows
        total, discount = worth(self.payments(rows)), np.full(rows.shape, gamma)
        going_on = np.ones(rows.shape, bool)
        for _ in range(n - 1):
            following = (last + self._streams) % ring.capacity
            going_on &= ~(self.take("terminated", last) | self.take("truncated", last))
            going_on &= (ring.added - 1 - last) % ring.capacity >= self._streams
            # An env that cannot be replayed starts again after a resume, with no flag set.
            going_on &= self.take("next_times", following) > 1
            last = np.where(going_on, following, last)
            total += going_on * discount * worth(self.payments(last))
            discount[going_on] *= gamma
        return total, discount * ~self.take("terminated", last), last

    def state(self) -> State:
        weights = self.trees.weights[:, : len(self.ring)]
        return {"ring": self.ring.state(), "weights": weights, "top": self._top}

    def load(self, state: State) -> None:
        self.ring.load(state["ring"])
        self._top = state["top"]
        self.trees.set(
            np.tile(np.arange(len(self.ring)), (len(self._learners), 1)), state["weights"]
        )
