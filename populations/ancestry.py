"""The family tree of the living members. Lines that have died out are forgotten."""

from typing import Any

import numpy as np

from mahrl.core.arrays import Array, Doubles, Flags, Ints, State

ORIGINS = ("founder", "offspring", "migrant", "newcomer", "hall_of_fame")
FOUNDER, OFFSPRING, MIGRANT, NEWCOMER, FAMOUS = range(len(ORIGINS))

# `parent` is a row of the same table, or -1. `fitness` is the latest that the member had.
_RECORD = np.dtype(
    [
        *(("id", "i8"), ("parent", "i8"), ("born", "i8"), ("origin", "i1"), ("fitness", "f8")),
        *(("root", "i8"), ("root_origin", "i1")),  # of the first in its line
    ]
)
_LEAST_ROOM = 8192


class Ancestry:
    """`living` [populations, members] holds each member's row in the table."""

    def __init__(self, populations: int, members: int) -> None:
        self._table: Array = np.zeros(0, _RECORD)
        self._count = self._births = 0
        self.living: Ints = np.full((populations, members), -1)

    def add(self, places: Any, origin: int, generation: int, parents: Any = None) -> None:
        """New members take `places`. That and their `parents` are indices into `living`."""
        shape = self.living[places].shape
        count = int(np.prod(shape))
        if self._count + count > len(self._table):
            self._make_room(count)
        new, numbers = self._table[self._count : self._count + count], np.arange(count)
        new["id"], new["born"], new["origin"] = self._births + numbers, generation, origin
        if parents is None:
            new["parent"], new["root"], new["root_origin"] = -1, new["id"], origin
        else:
            new["parent"] = rows = self.living[parents].ravel()
            new["root"], new["root_origin"] = (
                self._table[k][rows] for k in ("root", "root_origin")
            )
        self.living[places] = (self._count + numbers).reshape(shape)
        self._count, self._births = self._count + count, self._births + count

    def score(self, fitness: Doubles) -> None:
        self._table["fitness"][self.living] = fitness

    def of_living(self, column: str) -> Array:
        """[populations, members]"""
        return self._table[column][self.living]

    def _make_room(self, count: int) -> None:
        needed = self._ancestors()
        kept, moved = self._table[: self._count][needed], np.append(needed.cumsum() - 1, -1)
        kept["parent"], self.living = moved[kept["parent"]], moved[self.living]
        self._count = len(kept)
        self._table = np.zeros(max(2 * (len(kept) + count), _LEAST_ROOM), _RECORD)
        self._table[: len(kept)] = kept

    def _ancestors(self) -> Flags:
        """[rows] Who is alive, or has a descendant that is."""
        parents, needed = self._table["parent"][: self._count].tolist(), [False] * self._count
        for row in self.living.ravel().tolist():
            while row >= 0 and not needed[row]:
                needed[row], row = True, parents[row]
        return np.array(needed, bool)

    def state(self) -> State:
        columns = {name: self._table[name][: self._count] for name in _RECORD.names or ()}
        return {"table": columns, "living": self.living, "births": self._births}

    def load(self, state: State) -> None:
        self.living, self._births = state["living"], state["births"]
        self._count = len(state["table"]["id"])
        self._table = np.zeros(self._count, _RECORD)
        for name, column in state["table"].items():
            self._table[name] = column
