"""The key-door maze as tables over its states. A state is a stage, a row and a column."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from mahrl.core import noise
from mahrl.core.arrays import Array, Flags, Floats, Ints, Seeds
from mahrl.domains.base import Domain, as_snapshots, from_snapshots
from mahrl.domains.key_door.settings import (
    DOOR,
    EXIT,
    FLOOR,
    KEY,
    STAGES,
    START,
    TREASURE,
    WALL,
    KeyDoorSettings,
)
from mahrl.jobs import Table

MOVES = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1)}
STAGE_REWARD, EXIT_REWARD, TREASURE_REWARD = 1.0, 1.0, 5.0
STARTING, SLIPPING = range(2)  # purposes of random numbers

CELL_PIXELS = 24
_COLOURS = {WALL: (60, 60, 60), KEY: (230, 159, 0), DOOR: (213, 94, 0), TREASURE: (0, 158, 115)}
_COLOURS[EXIT] = (204, 121, 167)
_AGENT_COLOUR = (0, 114, 178)


class KeyDoor(Domain):
    def __init__(self, settings: KeyDoorSettings) -> None:
        super().__init__(settings.spec())
        self.settings, self._cells = settings, np.array([list(row) for row in settings.maze])
        shape = self._shape = (STAGES, *self._cells.shape)
        stage, row, column = np.indices(shape).reshape(3, -1, 1)
        down, right = np.array(list(MOVES.values())).T
        ahead = np.pad(self._cells, 1, constant_values=WALL)[row + down + 1, column + right + 1]
        moves = (ahead != WALL) & ((ahead != DOOR) | (stage > 0))
        advances = ((ahead == KEY) & (stage == 0)) | ((ahead == DOOR) & (stage == 1))
        # Each is [states, moves].
        following = stage + advances, row + down * moves, column + right * moves
        self._next, self._wins = np.ravel_multi_index(following, shape), ahead == TREASURE
        self._ends = self._wins | (leaves := ahead == EXIT)
        self._pay = STAGE_REWARD * advances + EXIT_REWARD * leaves + TREASURE_REWARD * self._wins
        marks = zip((stage, row, column), shape, strict=True)
        self._views = np.hstack([at == np.arange(n) for at, n in marks], dtype=np.float32)

    def prepare(self, recorded: Flags, most_steps: int | None = None) -> None:
        super().prepare(recorded)
        self._states = np.zeros(len(recorded), np.int64)

    def start(self, episodes: Ints, seeds: Seeds, options: dict[str, Any] | None = None) -> None:
        super().start(episodes, seeds)
        starts = np.flatnonzero(self._cells == START)
        draws = noise.uniform(seeds, STARTING, self.times[episodes], 1)[:, 0]
        self._states[episodes] = starts[(draws * len(starts)).astype(int)]
        self.observations[episodes, 0] = self._views[self._states[episodes]]

    def step(self, actions: Floats) -> None:
        live, slip = self.live, self.settings.slip
        states, moves = self._states[live], actions[live, 0, 0].astype(np.int64)
        if slip:
            draws = noise.uniform(self.seeds, SLIPPING, self.times, 1)[live, 0]
            moves = np.where(draws < slip, (draws / slip * len(MOVES)).astype(np.int64), moves)
        self.rewards[:] = 0
        self.rewards[live, 0], ended = self._pay[states, moves], self._ends[states, moves]
        self._states[live] = states = self._next[states, moves]
        self.observations[live, 0] = self._views[states]
        self.times[live] += 1
        cut = (self.times[live] == self.settings.steps) & ~ended
        self.terminated[live, 0], self.truncated[live, 0] = ended, cut
        self.live = live[~(ended | cut)]

    def metrics(self) -> Table:
        stages, cells = np.divmod(self._states, self._cells.size)
        return {"success": self._cells.take(cells) == TREASURE, "stage": stages}

    def snapshots(self, episodes: Ints) -> list[bytes]:
        return as_snapshots([self._states], episodes)

    def restore(self, episodes: Ints, snapshots: Sequence[bytes]) -> None:
        from_snapshots(snapshots, [self._states], episodes)

    @cached_property
    def _best_moves(self) -> Floats:
        """[states] Along a shortest way to the treasure."""
        steps_left = np.full(len(self._next), np.inf)
        while True:
            by_move = 1 + np.select([self._wins, self._ends], [0, np.inf], steps_left[self._next])
            if np.array_equal(steps_left, steps_left := by_move.min(axis=1)):
                moves: Floats = by_move.argmin(axis=1).astype(np.float32)
                return moves

    def script(self) -> Floats:
        return self._best_moves[self._states, None, None]

    def picture(self, episode: int) -> Array:
        stage, row, column = np.unravel_index(self._states[episode], self._shape)
        cells = np.where(np.isin(self._cells, [KEY, DOOR][:stage]), FLOOR, self._cells)
        image = np.full((*cells.shape, 3), 255, np.uint8)
        for cell, colour in _COLOURS.items():
            image[cells == cell] = colour
        image[row, column] = _AGENT_COLOUR
        return image.repeat(CELL_PIXELS, axis=0).repeat(CELL_PIXELS, axis=1)

    def keys_to_actions(self) -> Mapping[frozenset[str], int]:
        return {frozenset([key]): option for option, key in enumerate(MOVES)}
