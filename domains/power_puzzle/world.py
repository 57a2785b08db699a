"""The power puzzle's rules."""

from typing import Any

import numpy as np

from mahrl.core import noise
from mahrl.core.arrays import Array, Doubles, Floats, Ints, Seeds
from mahrl.domains.grid import CELL_PIXELS, Grid
from mahrl.domains.power_puzzle.settings import PLANT_SIDE, ZONE_SIDE, PowerPuzzleSettings
from mahrl.jobs import Table
from mahrl.system.compiled import kernel, subkernel

WIRE, ZONE, PLANT, POWERED = range(4)  # planes
TRIES = 8  # at placing each building, on average, before a map is drawn afresh

_SIDES = ((-1, 0), (0, -1), (0, 1), (1, 0))


class PowerPuzzle(Grid):
    COLOURS = ((150, 150, 150), (0, 114, 178), (213, 94, 0))
    settings: PowerPuzzleSettings

    def start(self, episodes: Ints, seeds: Seeds, options: dict[str, Any] | None = None) -> None:
        super().start(episodes, seeds)
        zones, attempts = self.settings.zones, np.zeros(len(episodes), np.int64)
        while len(episodes):
            draws = noise.uniform(seeds, 0, attempts, 2 * TRIES * (zones + 1))
            again = ~_lay_out(self.maps, episodes, draws, zones)
            episodes, seeds, attempts = episodes[again], seeds[again], attempts[again] + 1

    def act_on(self, cells: Ints, live: Ints) -> None:
        self.rewards[live, 0] = gained = _wire(self.maps, cells, live)
        self.terminated[live, 0] = False
        lit = live[gained > 0]
        self.terminated[lit, 0] = (self.maps[lit, ZONE] <= self.maps[lit, POWERED]).all(axis=(1, 2))

    def metrics(self) -> Table:
        return {"success": self.terminated[:, 0], "wires": self.maps[:, WIRE].sum(axis=(1, 2))}

    def script(self) -> Floats:
        """The next wire on a shortest way from the powered cells to the nearest dark zone."""
        return _next_wires(self.maps).astype(np.float32)[:, None, None]

    def picture(self, episode: int) -> Array:
        """Powered cells have a yellow middle."""
        image, middle = super().picture(episode), np.zeros((CELL_PIXELS, CELL_PIXELS))
        middle[5:-5, 5:-5] = 1
        image[np.kron(self.maps[episode, POWERED], middle) > 0] = (240, 228, 66)
        return image


@subkernel
def _conducts(planes: Floats, y: int, x: int) -> bool:
    return bool(planes[WIRE, y, x] + planes[ZONE, y, x] + planes[PLANT, y, x] > 0)


@subkernel
def _flood(planes: Floats, start: int, queue: Ints) -> int:
    """Power the cell `start` and all that it reaches. Returns how many were zones' cells."""
    side, waiting, zone_cells = planes.shape[1], 1, 0
    queue[0], planes[POWERED, start // side, start % side] = start, 1
    while waiting:
        waiting -= 1
        y, x = divmod(queue[waiting], side)
        zone_cells += planes[ZONE, y, x] > 0
        for down, right in _SIDES:
            v, u = y + down, x + right
            if (
                0 <= v < side
                and 0 <= u < side
                and _conducts(planes, v, u)
                and not planes[POWERED, v, u]
            ):
                planes[POWERED, v, u], queue[waiting] = 1, v * side + u
                waiting += 1
    return zone_cells


@kernel
def _lay_out(maps: Floats, episodes: Ints, draws: Doubles, zones: int) -> Array:
    """[episodes] Whether all buildings found room, with no zone touching the plant."""
    side, done = maps.shape[2], np.zeros(len(episodes), np.bool_)
    queue = np.empty(side * side, np.int64)
    for i, episode in enumerate(episodes):
        planes, placed, plant = maps[episode], 0, 0
        planes[:] = 0
        for draw in range(0, draws.shape[1], 2):
            width = ZONE_SIDE if placed else PLANT_SIDE
            y, x = (
                int(draws[i, draw] * (side - width + 1)),
                int(draws[i, draw + 1] * (side - width + 1)),
            )
            if placed <= zones and not planes[:, y : y + width, x : x + width].any():
                planes[ZONE if placed else PLANT, y : y + width, x : x + width] = 1
                plant, placed = plant if placed else y * side + x, placed + 1
        done[i] = placed > zones and _flood(planes, plant, queue) == 0
    return done


@kernel
def _wire(maps: Floats, chosen: Ints, live: Ints) -> Doubles:
    """[live] The zones newly powered. A wire on a building or on another changes nothing."""
    side, gained = maps.shape[2], np.zeros(len(live))
    queue = np.empty(side * side, np.int64)
    for i, episode in enumerate(live):
        planes, (y, x) = maps[episode], divmod(chosen[episode], side)
        if _conducts(planes, y, x):
            continue
        planes[WIRE, y, x] = 1
        for down, right in _SIDES:
            v, u = y + down, x + right
            if 0 <= v < side and 0 <= u < side and planes[POWERED, v, u]:
                gained[i] = _flood(planes, chosen[episode], queue) / ZONE_SIDE**2
                break
    return gained


@kernel
def _next_wires(maps: Floats) -> Ints:
    """A breadth-first search outwards from the dark zones, to the first cell beside power."""
    side, wires = maps.shape[2], np.zeros(len(maps), np.int64)
    queue = np.empty(side * side, np.int64)
    for episode, planes in enumerate(maps):
        seen = (planes[ZONE] > planes[POWERED]).ravel()
        first = np.flatnonzero(seen)
        queue[: len(first)], head, end = first, 0, len(first)
        while head < end:
            (y, x), head = divmod(queue[head], side), head + 1
            for down, right in _SIDES:
                v, u = y + down, x + right
                if not (0 <= v < side and 0 <= u < side) or seen[v * side + u]:
                    continue
                if planes[POWERED, v, u]:
                    wires[episode], head = y * side + x, side * side
                    break
                seen[v * side + u], queue[end], end = True, v * side + u, end + 1
    return wires
