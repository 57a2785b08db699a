"""Level-Based Foraging, by the rules of the package `lbforaging`.

Agents and items are rows of (row, column, level). Items are kept in reading order, which is the
order that agents see them in. One that has been eaten, or found no room, has level 0.
"""

from typing import Any

import numpy as np

from mahrl.core import noise
from mahrl.core.arrays import Array, Doubles, Flags, Floats, Ints, Seeds
from mahrl.core.sketch import COLOURS
from mahrl.domains.compiled import CompiledWorld
from mahrl.domains.foraging.settings import (
    COLUMN,
    EAST,
    HELPERS,
    LEVEL,
    LOAD,
    NORTH,
    ROW,
    SOUTH,
    TOP_LEVEL,
    WEST,
    ForagingSettings,
    Task,
)
from mahrl.domains.foraging.skills import reward_skills
from mahrl.jobs import Table
from mahrl.system.compiled import kernel, subkernel

STARTING = 0  # the purpose of its random numbers
UNSEEN = (-1, -1, 0)


class Foraging(CompiledWorld):
    def __init__(self, settings: ForagingSettings) -> None:
        super().__init__(settings.spec())
        self.settings, self.task = settings, Task.named(settings.task)

    def prepare(self, recorded: Flags, most_steps: int | None = None) -> None:
        super().prepare(recorded)
        self.agents = self.held((self.task.agents, 3), np.int32)
        self.items = self.held((self.task.items, 3), np.int32)
        self.food = self.held((), np.int32)  # the sum of the items' levels at the start

    def start(self, episodes: Ints, seeds: Seeds, options: dict[str, Any] | None = None) -> None:
        super().start(episodes, seeds)
        task, slack = self.task, int(self.settings.levels == "paper")
        draws = noise.uniform(seeds, STARTING, self.times[episodes], 2 * (task.agents + task.items))
        rules = task.rows, task.columns, slack, task.together
        _scatter(episodes, draws, *rules, self.agents, self.items, self.food)
        self.observe(episodes)

    def advance(self, actions: Floats) -> None:
        world, size = (self.agents, self.items, self.food), self.task[:2]
        watched = self.live[self.recorded[self.live]]
        before = self.agents[watched], self.items[watched]
        _act(self.live, actions, *size, *world, self.rewards, self.terminated)
        if len(watched):
            step = *before, self.agents, self.rewards
            reward_skills(watched, actions, self.task.sight, *step, self.skill_rewards)
        self.observe(self.live)

    def observe(self, episodes: Ints) -> None:
        _observe(episodes, self.task.sight, self.agents, self.items, self.observations)

    def metrics(self) -> Table:
        return {"success": self.items[..., LEVEL].sum(axis=1) == 0}

    def state(self) -> Floats:
        things = np.concatenate([self.items, self.agents], axis=1, dtype=np.float32)
        things[things[..., LEVEL] == 0] = UNSEEN
        return things.reshape(len(things), -1)

    def picture(self, episode: int) -> Array:
        from mahrl.domains.canvas import Canvas

        canvas = Canvas.ruled(self.task.columns, self.task.rows)
        layers = (self.items, canvas.square, COLOURS[1]), (self.agents, canvas.disc, COLOURS[0])
        for things, draw, colour in layers:
            for row, column, level in things[episode].tolist():
                if level:
                    draw(column + 0.5, row + 0.5, 0.4, colour)
                    canvas.label(column + 0.5, row + 0.5, 0.55, str(level))
        return canvas.pixels()


@subkernel
def _take(free: Flags, count: int, draw: float) -> int:
    """The place of one of the `count` cells that are free."""
    skipped = int(draw * count)
    for cell in range(len(free)):
        skipped -= free[cell]
        if skipped < 0:
            return cell
    return -1


@kernel
def _scatter(
    episodes: Ints,
    draws: Doubles,
    rows: int,
    columns: int,
    slack: int,
    together: bool,
    agents: Array,
    items: Array,
    food: Array,
) -> None:
    """Items lie off the edge, and so far apart that no cell is next to two."""
    grid, count = np.empty((rows, columns), np.bool_), agents.shape[1]
    free = grid.reshape(-1)
    for number, episode in enumerate(episodes):
        team, laid, drawn = agents[episode], items[episode], draws[number]
        free[:], weakest = True, 0
        for i in range(count):
            cell = _take(free, len(free) - i, drawn[2 * i])
            team[i, ROW], team[i, COLUMN] = divmod(cell, columns)
            team[i, LEVEL], free[cell] = 1 + int(drawn[2 * i + 1] * TOP_LEVEL), False
        wanted = HELPERS
        for level in range(1, TOP_LEVEL + 1):
            for i in range(count):
                if wanted and team[i, LEVEL] == level:
                    weakest, wanted = weakest + level, wanted - 1
        grid[:: rows - 1] = grid[:, :: columns - 1] = False
        laid[:], food[episode] = 0, 0
        for i in range(len(laid)):
            cell = _take(free, int(free.sum()), drawn[2 * (count + i)])
            if cell < 0:
                break
            row, column = divmod(cell, columns)
            grid[row - 1 : row + 2, column - 1 : column + 2] = False
            grid[max(row - 2, 0) : row + 3, column] = False
            grid[row, max(column - 2, 0) : column + 3] = False
            level = weakest if together else 1 + int(drawn[2 * (count + i) + 1] * (weakest - slack))
            while i and laid[i - 1, ROW] * columns + laid[i - 1, COLUMN] > cell:
                for part in range(3):
                    laid[i, part] = laid[i - 1, part]
                i -= 1
            laid[i, ROW], laid[i, COLUMN], laid[i, LEVEL] = row, column, level
            food[episode] += level


@kernel
def _act(
    live: Ints,
    actions: Floats,
    rows: int,
    columns: int,
    agents: Array,
    items: Array,
    food: Array,
    rewards: Doubles,
    terminated: Flags,
) -> None:
    """Agents that want the same cell all stay. Then those that load an item share it by level."""
    count = agents.shape[1]
    wanted_rows, wanted_columns = np.empty(count, np.int32), np.empty(count, np.int32)
    lifting = np.empty(count, np.int32)
    for e in live:
        for i in range(count):
            action, row, column = int(actions[e, i, 0]), agents[e, i, ROW], agents[e, i, COLUMN]
            to_row = row + (action == SOUTH) - (action == NORTH)
            to_column = column + (action == EAST) - (action == WEST)
            blocked = (to_row < 0) | (to_row >= rows) | (to_column < 0) | (to_column >= columns)
            for j in range(items.shape[1]):
                is_there = (items[e, j, ROW] == to_row) & (items[e, j, COLUMN] == to_column)
                blocked |= is_there & (items[e, j, LEVEL] > 0)
            wanted_rows[i] = row if blocked else to_row
            wanted_columns[i] = column if blocked else to_column
        for i in range(count):
            rivals = 0
            for j in range(count):
                rivals += (wanted_rows[i] == wanted_rows[j]) & (
                    wanted_columns[i] == wanted_columns[j]
                )
            if rivals == 1:
                agents[e, i, ROW], agents[e, i, COLUMN] = wanted_rows[i], wanted_columns[i]
        left = 0
        for j in range(items.shape[1]):
            level, strength = items[e, j, LEVEL], 0
            for i in range(count):
                apart = abs(agents[e, i, ROW] - items[e, j, ROW])
                apart += abs(agents[e, i, COLUMN] - items[e, j, COLUMN])
                lifting[i] = agents[e, i, LEVEL] * ((apart == 1) & (actions[e, i, 0] == LOAD))
                strength += lifting[i]
            if 0 < level <= strength:
                items[e, j, LEVEL] = 0
                for i in range(count):
                    rewards[e, i] += lifting[i] * level / (strength * food[e])
            left += items[e, j, LEVEL]
        if not left:
            terminated[e] = True


@subkernel
def _write(seen: Floats, e: int, agent: int, slot: int, row: int, column: int, level: int) -> int:
    """Returns the next slot."""
    at = np.uint64(3 * slot)
    seen[e, agent, at], seen[e, agent, at + np.uint64(1)] = row, column
    seen[e, agent, at + np.uint64(2)] = level
    return slot + 1


@kernel
def _observe(episodes: Ints, sight: int, agents: Array, items: Array, seen: Floats) -> None:
    """The items in sight, then the agent itself and the others in sight; each list is padded.

    Places count from the corner of the window, which stops at the grid's edge. There the window for
    agents keeps its full size, and the one for items shrinks.
    """
    count, item_count = agents.shape[1], items.shape[1]
    for e in episodes:
        for i in range(count):
            own_row, own_column = agents[e, i, ROW], agents[e, i, COLUMN]
            top, left, slot = max(own_row - sight, 0), max(own_column - sight, 0), 0
            for j in range(item_count):
                row, column, level = items[e, j, ROW], items[e, j, COLUMN], items[e, j, LEVEL]
                if (level > 0) & (max(abs(row - own_row), abs(column - own_column)) <= sight):
                    slot = _write(seen, e, i, slot, row - top, column - left, level)
            while slot < item_count:
                slot = _write(seen, e, i, slot, *UNSEEN)
            slot = _write(seen, e, i, slot, own_row - top, own_column - left, agents[e, i, LEVEL])
            for j in range(count):
                row, column = agents[e, j, ROW] - top, agents[e, j, COLUMN] - left
                if (j != i) & (min(row, column) >= 0) & (max(row, column) <= 2 * sight):
                    slot = _write(seen, e, i, slot, row, column, agents[e, j, LEVEL])
            while slot < item_count + count:
                slot = _write(seen, e, i, slot, *UNSEEN)
