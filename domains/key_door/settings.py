"""The key-door maze's keys."""

from typing import Annotated

from pydantic import Field, field_validator

from mahrl.core.spaces import Space
from mahrl.core.spec import Spec
from mahrl.domains.base import BuiltInSettings, one_agent_spec
from mahrl.schema import Count, Share, key

CELLS = "#.SKDTE"
WALL, FLOOR, START, KEY, DOOR, TREASURE, EXIT = list(CELLS)
STAGES = 3  # nothing done; the key taken; the door opened
LONGEST_SIDE = 64

MAZE = (
    "S....#.....",
    "S....#.....",
    "S....D.....",
    ".....#.....",
    "##.###.###.",
    ".....#.#...",
    ".....#.#...",
    "K....#.#T..",
)
Row = Annotated[str, Field(min_length=1, max_length=LONGEST_SIDE)]


class KeyDoorSettings(BuiltInSettings):
    """Fetch a key, open a door and reach the treasure, after Oh et al. (2018)."""

    WORLD = "mahrl.domains.key_door.world:KeyDoor"

    maze: Annotated[tuple[Row, ...], Field(min_length=1, max_length=LONGEST_SIDE)] = key(
        MAZE,
        "Rows of `#` wall, `.` floor, `S` start, `K` key, `D` door, `T` treasure and `E` exit.",
    )
    steps: Count = key(60, "Steps in an episode.")
    slip: Share = key(0.0, "The chance that a move goes in a random direction.")

    @field_validator("maze")
    @classmethod
    def _is_a_maze(cls, rows: tuple[str, ...]) -> tuple[str, ...]:
        rows = tuple(row.upper() for row in rows)
        cells = "".join(rows)
        if len(set(map(len, rows))) > 1:
            raise ValueError("its rows should be equally long")
        for stranger in set(cells) - set(CELLS):
            raise ValueError(f"holds {stranger!r}, which is none of {' '.join(CELLS)}")
        if START not in cells or any(cells.count(each) != 1 for each in (KEY, DOOR, TREASURE)):
            raise ValueError("should hold an S or several, and one each of K, D and T")
        return rows

    def spec(self) -> Spec:
        marks = Space("Box", (len(self.maze) + len(self.maze[0]) + STAGES,))
        return one_agent_spec(marks, options=4, steps=self.steps)
