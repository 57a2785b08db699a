"""The multi-robot warehouse, by the rules of the package `rware`.

A cell is a place in the flattened floor, which has a border of one cell so that agents may look
past the walls. Shelves are alike, so the floor only says where one is, and whether it is requested.
"""

from typing import Any

import numpy as np

from mahrl.core import noise
from mahrl.core.arrays import Array, Doubles, Flags, Floats, Ints, Seeds
from mahrl.core.sketch import COLOURS
from mahrl.domains.compiled import CompiledWorld
from mahrl.domains.warehouse.settings import (
    CELL_VALUES,
    FORWARD,
    OWN_VALUES,
    TOGGLE,
    TURN_LEFT,
    TURN_RIGHT,
    Task,
    WarehouseSettings,
)
from mahrl.system.compiled import kernel, subkernel

CELL, HEADING, LOADED = range(3)  # an agent's row
UP, DOWN, LEFT, RIGHT = range(4)
AFTER_LEFT_TURN, AFTER_RIGHT_TURN = (LEFT, RIGHT, DOWN, UP), (RIGHT, LEFT, UP, DOWN)
WALL, AISLE, BAY = range(3)  # the plan
EMPTY, SHELF, REQUESTED = range(3)  # the floor
STARTING, REQUESTING = range(2)  # purposes of random numbers
FETCH, DELIVER, PUT_BACK = range(3)  # the skills
FOR_SEARCHING = 0.05  # a step, since a robot sees only its neighbours
FOR_DELIVERING = 3  # a step towards the goal earns 1
NOBODY = -1


class Warehouse(CompiledWorld):
    def __init__(self, settings: WarehouseSettings) -> None:
        super().__init__(settings.spec())
        self.settings, self.task = settings, Task.named(settings.task)
        self._plan = np.pad(np.where(self.task.aisles, AISLE, BAY), 1).astype(np.int8)
        rows, self._width = self._plan.shape
        self._goals = (rows - 2) * self._width + self._width // 2 + np.array([-1, 0])
        places = np.array(np.divmod(np.arange(self._plan.size), self._width))
        self._ways = abs(places[..., None] - places[:, None, self._goals]).sum(axis=0).min(axis=1)

    def prepare(self, recorded: Flags, most_steps: int | None = None) -> None:
        super().prepare(recorded)
        self.agents = self.held((self.task.agents, 3), np.int32)
        self.floors = self.held((self._plan.size,), np.int8)

    def start(self, episodes: Ints, seeds: Seeds, options: dict[str, Any] | None = None) -> None:
        super().start(episodes, seeds)
        count = 2 * self.task.agents + self.task.requests
        draws = noise.uniform(seeds, STARTING, self.times[episodes], count)
        _scatter(episodes, draws, self._plan.ravel(), self.agents, self.floors)
        self.observe(episodes)

    def advance(self, actions: Floats) -> None:
        draws = noise.uniform(self.seeds, REQUESTING, self.times, len(self._goals))
        world = self._plan, self._goals, self.agents, self.floors
        watched = self.live[self.recorded[self.live]]
        before = _loads(watched, self.agents, self.floors)
        _act(self.live, actions, draws, *world, self.rewards)
        after = _loads(watched, self.agents, self.floors)
        _reward_skills(watched, before, after, self._ways, self.rewards, self.skill_rewards)
        self.observe(self.live)

    def observe(self, episodes: Ints) -> None:
        _observe(episodes, self._plan, self.agents, self.floors, self.observations)

    def state(self) -> Floats:
        """Each agent's x, y, load and one-hot heading; then maps of shelves, and of requests."""
        cells, headings, loaded = np.split(self.agents, 3, axis=2)
        own = cells % self._width - 1, cells // self._width - 1, loaded, headings == np.arange(4)
        floors = self.floors[:, self._plan.ravel() != WALL]
        parts = (
            np.concatenate(own, axis=2).reshape(len(floors), -1),
            floors > 0,
            floors == REQUESTED,
        )
        return np.concatenate(parts, axis=1, dtype=np.float32)

    def picture(self, episode: int) -> Array:
        from mahrl.domains.canvas import Canvas

        def middle(cell: int) -> tuple[float, float]:
            return cell % self._width - 0.5, cell // self._width - 0.5

        canvas, floor = Canvas.ruled(*self.task.aisles.shape[::-1]), self.floors[episode]
        for goal in self._goals.tolist():
            canvas.square(*middle(goal), 0.5, "#444444")
        for cell in np.flatnonzero(floor).tolist():
            canvas.square(
                *middle(cell), 0.44, COLOURS[2] if floor[cell] == REQUESTED else "#BBBBBB"
            )
        for cell, heading, loaded in self.agents[episode].tolist():
            (x, y), (right, down) = middle(cell), [(0, -1), (0, 1), (-1, 0), (1, 0)][heading]
            canvas.disc(x, y, 0.33, COLOURS[loaded])
            canvas.disc(x + 0.2 * right, y + 0.2 * down, 0.09, "white")
        return canvas.pixels()


@subkernel
def _pick(cells: Array, holding: int, draw: float) -> int:
    """One of the cells that hold that value."""
    count = 0
    for value in cells:
        count += value == holding
    skipped = int(draw * count)
    for cell in range(len(cells)):
        skipped -= cells[cell] == holding
        if skipped < 0:
            return cell
    return NOBODY


@kernel
def _scatter(episodes: Ints, draws: Doubles, plan: Array, agents: Array, floors: Array) -> None:
    count, taken = agents.shape[1], np.empty_like(plan)
    for number, e in enumerate(episodes):
        for cell, kind in enumerate(plan):
            taken[cell], floors[e, cell] = kind == WALL, SHELF if kind == BAY else EMPTY
        for i in range(count):
            agents[e, i, CELL] = cell = _pick(taken, False, draws[number, 2 * i])
            agents[e, i, HEADING], agents[e, i, LOADED] = int(4 * draws[number, 2 * i + 1]), False
            taken[cell] = True
        for draw in draws[number, 2 * count :]:
            floors[e, _pick(floors[e], SHELF, draw)] = REQUESTED


@subkernel
def _grant(targets: Ints, ahead: Ints, queue: Ints, rank: Ints, moves: Flags) -> None:
    """Say who `moves`. `ahead` is who stands on each agent's target: itself, if it stays.

    A ring of three or more turns. Of the queues that lead to one free cell, the longest moves.
    `queue` is room for their lengths.
    """
    count = len(targets)
    for i in range(count):
        queue[i], rank[i], moves[i] = 0, 2 * i, False
    for i in range(count):
        leader = ahead[i]
        if leader != NOBODY:
            rank[leader] = min(rank[leader], 2 * i + 1)
        for length in range(1, count + 1):
            if leader == i:
                moves[i] = length > 2
            if leader in (NOBODY, i):
                break
            queue[leader], leader = max(queue[leader], length), ahead[leader]
    for i in range(count):
        cell, leader = targets[i], i
        for j in range(i):
            leader = NOBODY if targets[j] == cell else leader
        while ahead[i] == NOBODY and leader != NOBODY:
            best = NOBODY
            for j in range(count):
                if targets[j] == cell and (
                    best == NOBODY or (queue[j], -rank[j]) > (queue[best], -rank[best])
                ):
                    best = j
            if best != NOBODY:
                moves[best], cell = True, NOBODY
                for j in range(count):
                    cell = targets[j] if ahead[j] == best else cell
            leader = best


@kernel
def _act(
    live: Ints,
    actions: Floats,
    draws: Doubles,
    plan: Array,
    goals: Ints,
    agents: Array,
    floors: Array,
    rewards: Doubles,
) -> None:
    count, width, kinds = agents.shape[1], plan.shape[1], plan.reshape(-1)
    targets, ahead, queue, rank, carried = np.empty((5, count), np.int64)
    moves, strides = np.empty(count, np.bool_), (-width, width, -1, 1)
    for e in live:
        for i in range(count):
            cell = agents[e, i, CELL]
            target = cell + strides[agents[e, i, HEADING]] * (actions[e, i, 0] == FORWARD)
            there = NOBODY
            for j in range(count):
                there = j if agents[e, j, CELL] == target else there
            is_standing = floors[e, target] != EMPTY and (there < 0 or not agents[e, there, LOADED])
            blocked = kinds[target] == WALL or (agents[e, i, LOADED] and is_standing)
            targets[i], ahead[i] = (cell, i) if blocked else (target, there)
        _grant(targets, ahead, queue, rank, moves)
        for i in range(count):
            action, cell, heading = actions[e, i, 0], agents[e, i, CELL], agents[e, i, HEADING]
            if moves[i] and agents[e, i, LOADED]:
                carried[i], floors[e, cell] = floors[e, cell], EMPTY
            elif action == TURN_LEFT:
                agents[e, i, HEADING] = AFTER_LEFT_TURN[heading]
            elif action == TURN_RIGHT:
                agents[e, i, HEADING] = AFTER_RIGHT_TURN[heading]
            elif action == TOGGLE:
                is_loaded = agents[e, i, LOADED]
                agents[e, i, LOADED] = kinds[cell] == AISLE if is_loaded else floors[e, cell] > 0
        for i in range(count):
            if moves[i]:
                agents[e, i, CELL] = targets[i]
                if agents[e, i, LOADED]:
                    floors[e, targets[i]] = carried[i]
        for number, goal in enumerate(goals):
            if floors[e, goal] == REQUESTED:
                floors[e, _pick(floors[e], SHELF, draws[e, number])] = REQUESTED
                floors[e, goal] = SHELF
                for i in range(count):
                    rewards[e, i] += agents[e, i, CELL] == goal


@kernel
def _loads(episodes: Ints, agents: Array, floors: Array) -> Ints:
    """[episodes, agents, 2] Where each robot is, and what it carries."""
    loads = np.empty((len(episodes), agents.shape[1], 2), np.int64)
    for number, e in enumerate(episodes):
        for i in range(agents.shape[1]):
            loads[number, i, 0] = cell = agents[e, i, CELL]
            loads[number, i, 1] = floors[e, cell] if agents[e, i, LOADED] else EMPTY
    return loads


@kernel
def _reward_skills(
    episodes: Ints, before: Ints, after: Ints, ways: Ints, rewards: Doubles, earned: Floats
) -> None:
    """`before` and `after` are `_loads`. `ways` [cells] are the steps to the nearer goal."""
    for number, e in enumerate(episodes):
        for i in range(earned.shape[1]):
            (cell, had), (reached, has) = before[number, i], after[number, i]
            lifted = int(has != EMPTY) - int(had != EMPTY)
            is_wanted = max(had, has) == REQUESTED
            earned[e, i, FETCH] = lifted if is_wanted else -max(lifted, 0)
            earned[e, i, PUT_BACK] = 0 if is_wanted else -lifted
            if reached != cell and had != REQUESTED:
                earned[e, i, FETCH if had == EMPTY else PUT_BACK] = FOR_SEARCHING
            gain = ways[cell] - ways[reached] + FOR_DELIVERING * rewards[e, i]
            earned[e, i, DELIVER] = gain if had == REQUESTED else 0


@kernel
def _observe(episodes: Ints, plan: Array, agents: Array, floors: Array, seen: Floats) -> None:
    """Its x, y, load, heading and whether it is in an aisle. Then for each of the 3x3 cells around
    it: an agent, that agent's heading (up, if there is none), a shelf, and a request.
    """
    count, width, kinds, u = agents.shape[1], plan.shape[1], plan.reshape(-1), np.uint64
    standing = np.zeros(len(kinds), np.int8)  # 1 plus the heading of who is there
    for e in episodes:
        for i in range(count):
            standing[agents[e, i, CELL]] = 1 + agents[e, i, HEADING]
        for i in range(count):
            cell = agents[e, i, CELL]
            seen[e, i, 0], seen[e, i, 1] = cell % width - 1, cell // width - 1
            seen[e, i, 2], seen[e, i, 7] = agents[e, i, LOADED], kinds[cell] == AISLE
            for heading in range(4):
                seen[e, i, 3 + heading] = agents[e, i, HEADING] == heading
            for near in range(9):
                other, at = u(cell + (near // 3 - 1) * width + near % 3 - 1), near * CELL_VALUES
                who, shelf = standing[other], floors[e, other]
                values = who > 0, who <= 1, who == 2, who == 3, who == 4, shelf > 0, shelf > SHELF
                for part in range(CELL_VALUES):
                    seen[e, i, u(OWN_VALUES + at + part)] = values[part]
        for i in range(count):
            standing[agents[e, i, CELL]] = 0
