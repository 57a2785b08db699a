"""A replay buffer: named columns that hold the latest rows."""

import numpy as np

from mahrl.core.arrays import Array, Ints, State


class Ring:
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.columns: dict[str, Array] = {}  # each [capacity, ...], filled from row 0
        self.added = 0

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add(self, table: dict[str, Array]) -> Ints:
        """Append columns [rows, ...], over the oldest once the ring is full. Returns their rows."""
        count = len(next(iter(table.values())))
        kept = min(count, self.capacity)
        rows = np.arange(self.added + count - kept, self.added + count) % self.capacity
        for name, values in table.items():
            if name not in self.columns:
                self.columns[name] = np.zeros((self.capacity, *values.shape[1:]), values.dtype)
            self.columns[name][rows] = values[count - kept :]
        self.added += count
        return rows

    def state(self) -> State:
        filled = {name: column[: len(self)] for name, column in self.columns.items()}
        return {"added": self.added, "columns": filled}

    def load(self, state: State) -> None:
        self.added = 0
        if state["columns"]:
            self.add(state["columns"])
        self.added = state["added"]
