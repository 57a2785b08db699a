"""The keys of Level-Based Foraging."""

import re
from dataclasses import replace
from typing import ClassVar, Literal, NamedTuple

from pydantic import field_validator

from mahrl.core.spaces import Space
from mahrl.core.spec import Skill, Spec
from mahrl.domains.base import BuiltInSettings
from mahrl.schema import Count, key

STAY, NORTH, SOUTH, WEST, EAST, LOAD = ACTIONS = range(6)
ROW, COLUMN, LEVEL = range(3)  # of an agent or an item
TOP_LEVEL = 2  # of an agent
HELPERS = 3  # so many of the weakest agents can always lift an item together
LONGEST_SIDE, MOST_OF_EACH = 128, 256

_TASK = re.compile(
    r"(foraging-)?((?P<early_sight>\d{1,3})s-)?(?P<rows>\d{1,4})x(?P<columns>\d{1,4})"
    r"-(?P<agents>\d{1,4})p-(?P<items>\d{1,4})f(-(?P<sight>\d{1,3})s)?(?P<together>-c|-coop)?(-v3)?"
)


class Task(NamedTuple):
    rows: int
    columns: int
    agents: int
    items: int
    sight: int
    together: bool  # every item has the highest level

    @classmethod
    def named(cls, name: str) -> Task:
        if not (parts := _TASK.fullmatch(name.lower())):
            raise ValueError("should be a name such as 10x10-3p-3f, 8x8-2p-2f-c or 8x8-2p-2f-2s-c")
        rows, columns, agents, items = (int(parts[each]) for each in cls._fields[:4])
        if not 3 <= min(rows, columns) <= max(rows, columns) <= LONGEST_SIDE:
            raise ValueError(f"a side should have from 3 to {LONGEST_SIDE} cells")
        if not 1 <= min(agents, items) <= max(agents, items) <= MOST_OF_EACH:
            raise ValueError(f"should have from 1 to {MOST_OF_EACH} agents, and of items too")
        if agents > rows * columns:
            raise ValueError(f"{agents} agents do not fit in {rows * columns} cells")
        sight = int(parts["sight"] or parts["early_sight"] or max(rows, columns))
        return cls(rows, columns, agents, items, sight, bool(parts["together"]))


class ForagingSettings(BuiltInSettings):
    """Level-Based Foraging (Albrecht and Ramamoorthy 2013; Papoudakis et al. 2021)."""

    WORLD = "mahrl.domains.foraging.world:Foraging"
    DEFAULTS: ClassVar = {"validation": {"episodes": 100}, "test": {"episodes": 1000}}

    task: str = key(
        "8x8-2p-2f-c",
        "The grid, the players and the food items. `-2s` limits sight to two cells, and with `-c` "
        "every item has the highest level.",
    )
    levels: Literal["package", "paper"] = key(
        "package",
        "With S the sum of the three lowest agents' levels, an item's level goes up to S, as in "
        "`lbforaging` 2.0, or up to S - 1, as in the paper of 2021.",
    )
    steps: Count = key(50, "Steps in an episode.")

    @field_validator("task")
    @classmethod
    def _is_a_task(cls, name: str) -> str:
        Task.named(name)
        return name.lower()

    def spec(self) -> Spec:
        task = Task.named(self.task)
        count, far = task.agents, (task.rows - 1, task.columns - 1)
        high = (*far, TOP_LEVEL * min(count, HELPERS)) * task.items + (*far, TOP_LEVEL) * count
        seen = Space("Box", (len(high),), low=(-1, -1, 0) * (task.items + count), high=high)
        action = Space("Discrete", (), "int64", sizes=(len(ACTIONS),), starts=(0,))
        names = tuple(f"agent_{i}" for i in range(count))
        spaces = (seen,) * count, (action,) * count
        aims = [f"collect_{each}" for each in (*range(task.items), "nearest")]
        skills = tuple(map(Skill, aims + ["go_to_teammate"] * (count > 1)))
        spec = Spec(names, ("agent",) * count, *spaces, self.steps, state_size=seen.width)
        return replace(spec, skills=skills, skill_inputs=seen.width)
