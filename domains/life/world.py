"""Life's rules."""

from typing import Any

import numpy as np

from mahrl.core import noise
from mahrl.core.arrays import Array, Doubles, Floats, Ints, Seeds
from mahrl.domains.grid import Grid
from mahrl.domains.life.settings import LifeSettings
from mahrl.errors import InputError
from mahrl.jobs import Table
from mahrl.system.compiled import kernel, subkernel

FULL_RETURN = 100  # of an episode in which every step earns the most


class Life(Grid):
    COLOURS = ((0, 114, 178),)
    settings: LifeSettings

    def start(self, episodes: Ints, seeds: Seeds, options: dict[str, Any] | None = None) -> None:
        super().start(episodes, seeds)
        settings, side = self.settings, self.settings.size
        cells = noise.uniform(seeds, 0, self.times[episodes], side**2) < settings.alive
        if options and "cells" in options:
            if np.shape(options["cells"]) != (side, side):
                raise InputError(f"cells: should have the shape {(side, side)}")
            cells[:] = np.ravel(options["cells"])
        self.maps[episodes, 0], self.maps[episodes, 1:] = (
            cells.reshape(-1, side, side),
            settings.target or 0,
        )

    def _worth(self, shares: Doubles) -> Doubles:
        target = self.settings.target
        return shares if target is None else 1 - abs(shares - target)

    def act_on(self, cells: Ints, live: Ints) -> None:
        shares = _tick(self.maps, cells, live)
        self.rewards[live, 0] = self._worth(shares) * FULL_RETURN / self.settings.steps

    def metrics(self) -> Table:
        return {"alive": self.maps[:, 0].mean(axis=(1, 2))}

    def script(self) -> Floats:
        """The first of the cells that do most for the next step's reward."""
        best: Ints = self._worth(_outlooks(self.maps)).argmax(axis=1)
        return best.astype(np.float32)[:, None, None]


@subkernel
def _count_blocks(cells: Floats, blocks: Array) -> None:
    """The live cells in the 3x3 block around each, on a torus."""
    side = len(cells)
    for y in range(side):
        above, row, below = cells[y - 1], cells[y], cells[(y + 1) % side]
        left, middle = above[-1] + row[-1] + below[-1], above[0] + row[0] + below[0]
        for x in range(side):
            ahead = x + 1 if x + 1 < side else 0
            right = above[ahead] + row[ahead] + below[ahead]
            blocks[y, x], left, middle = left + middle + right, middle, right


@subkernel
def _lives(block: float, itself: float) -> bool:
    return block == 3 or (block == 4 and itself > 0)


@kernel
def _tick(maps: Floats, chosen: Ints, live: Ints) -> Doubles:
    """[live] The share alive afterwards."""
    side, shares = maps.shape[2], np.zeros(len(live))
    blocks = np.empty((side, side), np.float32)
    for i, episode in enumerate(live):
        cells, count = maps[episode, 0], 0
        cells[chosen[episode] // side, chosen[episode] % side] = 1
        _count_blocks(cells, blocks)
        for y in range(side):
            for x in range(side):
                cells[y, x] = alive = _lives(blocks[y, x], cells[y, x])
                count += alive
        shares[i] = count / side**2
    return shares


@kernel
def _outlooks(maps: Floats) -> Doubles:
    """[episodes, cells] The share that would be alive after each action."""
    side = maps.shape[2]
    blocks, counts = np.empty((side, side), np.float32), np.zeros((len(maps), side, side))
    for episode in range(len(maps)):
        cells, untouched = maps[episode, 0], 0
        _count_blocks(cells, blocks)
        for y in range(side):
            for x in range(side):
                untouched += _lives(blocks[y, x], cells[y, x])
                for near in range(0 if cells[y, x] else 9):
                    at = (y + near // 3 - 1) % side, (x + near % 3 - 1) % side
                    after = _lives(blocks[at] + 1, 1.0 if near == 4 else cells[at])
                    counts[episode, y, x] += int(after) - int(_lives(blocks[at], cells[at]))
        counts[episode] += untouched
    shares: Doubles = counts.reshape(len(maps), -1) / side**2
    return shares
