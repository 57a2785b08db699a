"""The keys of the multi-robot warehouse, and its floor plan."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from pydantic import field_validator

from mahrl.core.arrays import Flags
from mahrl.core.spaces import Space
from mahrl.core.spec import Skill, Spec
from mahrl.domains.base import BuiltInSettings
from mahrl.schema import Count, key

WAIT, FORWARD, TURN_LEFT, TURN_RIGHT, TOGGLE = ACTIONS = range(5)
OWN_VALUES, CELL_VALUES, CELLS_SEEN = 8, 7, 9  # of an observation
AGENT_VALUES = 7  # of a state
SKILLS = ("fetch", "deliver", "put_back")

BLOCKS = {"tiny": (1, 3), "small": (2, 3), "medium": (2, 5), "large": (3, 5)}  # of shelves
BLOCK_HEIGHT, BLOCK_WIDTH = 9, 3  # each with an aisle above it and one to its left
REQUESTS_FOR_EACH_AGENT = {"-easy": 2, None: 1, "-hard": 0.5}

_TASK = re.compile(rf"(?:rware-)?({'|'.join(BLOCKS)})-(\d{{1,4}})ag(-easy|-hard)?(?:-v2)?")


class Task(NamedTuple):
    aisles: Flags  # [rows, columns] where no shelf may be set down
    agents: int
    requests: int

    @classmethod
    def named(cls, name: str) -> Task:
        if not (parts := _TASK.fullmatch(name.lower())):
            raise ValueError(
                f"should be a name such as tiny-2ag or small-4ag-hard, with a size of "
                f"{', '.join(BLOCKS)}"
            )
        (down, across), agents = BLOCKS[parts[1]], int(parts[2])
        rows, columns = down * BLOCK_HEIGHT + 2, across * BLOCK_WIDTH + 1
        aisles = np.zeros((rows, columns), bool)
        aisles[::BLOCK_HEIGHT] = aisles[-1] = aisles[:, ::BLOCK_WIDTH] = True
        aisles[-1 - BLOCK_HEIGHT :, columns // 2 - 1 : columns // 2 + 1] = True  # to the goals
        requests, shelves = int(agents * REQUESTS_FOR_EACH_AGENT[parts[3]]), (~aisles).sum()
        if not 0 < requests < shelves:
            raise ValueError(f"would request {requests} shelves at once, not 1 to {shelves - 1}")
        return cls(aisles, agents, requests)


class WarehouseSettings(BuiltInSettings):
    """The multi-robot warehouse, RWARE (Christianos et al. 2020; Papoudakis et al. 2021)."""

    WORLD = "mahrl.domains.warehouse.world:Warehouse"

    task: str = key(
        "tiny-2ag",
        "The size (`tiny`, `small`, `medium` or `large`) and the agents. One shelf is requested "
        "for each agent; `-easy` doubles that, and `-hard` halves it.",
    )
    steps: Count = key(500, "Steps in an episode.")

    @field_validator("task")
    @classmethod
    def _is_a_task(cls, name: str) -> str:
        Task.named(name)
        return name.lower()

    def spec(self) -> Spec:
        aisles, count, _ = Task.named(self.task)
        seen = Space("Box", (OWN_VALUES + CELLS_SEEN * CELL_VALUES,))
        action = Space("Discrete", (), "int64", sizes=(len(ACTIONS),), starts=(0,))
        names = tuple(f"agent_{i}" for i in range(count))
        spaces, state = ((seen,) * count, (action,) * count), AGENT_VALUES * count + 2 * aisles.size
        spec = Spec(names, ("agent",) * count, *spaces, self.steps, state_size=state)
        return replace(spec, skills=tuple(map(Skill, SKILLS)), skill_inputs=seen.width)
