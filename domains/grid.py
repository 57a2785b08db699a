"""What the worlds share whose one agent sees planes of a square map, and picks one of its cells."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from mahrl.core.arrays import Array, Flags, Floats, Ints
from mahrl.core.spaces import Space
from mahrl.core.spec import Spec
from mahrl.domains.base import BuiltInSettings, Domain, one_agent_spec
from mahrl.schema import Count, key

CELL_PIXELS = 16

Side = Annotated[Count, Field(ge=4, le=256)]


class GridSettings(BuiltInSettings):
    size: Side = key(16, "Cells along each side.")
    steps: Count = key(200, "Steps in an episode.")

    @property
    @abstractmethod
    def planes(self) -> int: ...

    def spec(self) -> Spec:
        planes = Space("Box", (self.planes, self.size, self.size), low=(0,), high=(1,))
        return one_agent_spec(planes, self.size**2, self.steps)

    def batch_episodes(self, spec: Spec) -> int:
        return 32


class Grid(Domain):
    """Its observations are its whole state. Action n is the cell in row n // size."""

    COLOURS: ClassVar[
        tuple[tuple[int, int, int], ...]
    ]  # of its first planes; later ones lie on top

    def __init__(self, settings: GridSettings) -> None:
        super().__init__(settings.spec())
        self.settings = settings

    def prepare(self, recorded: Flags, most_steps: int | None = None) -> None:
        super().prepare(recorded)
        self.maps = self.observations.reshape(len(recorded), *self.spec.observation_spaces[0].shape)

    @abstractmethod
    def act_on(self, cells: Ints, live: Ints) -> None:
        """Change the `live` maps, and set their rewards and whether they terminated."""

    def step(self, actions: Floats) -> None:
        live, self.rewards[:] = self.live, 0
        self.act_on(actions[:, 0, 0].astype(np.int64).clip(0, self.spec.options - 1), live)
        self.times[live] += 1
        self.truncated[live, 0] = (self.times[live] == self.spec.steps) & ~self.terminated[live, 0]
        self.live = live[~(self.terminated | self.truncated)[live, 0]]

    def snapshots(self, episodes: Ints) -> list[bytes]:
        return [b""] * len(episodes)

    def restore(self, episodes: Ints, snapshots: Sequence[bytes]) -> None:
        pass

    def picture(self, episode: int) -> Array:
        image = np.full((*self.maps.shape[2:], 3), 255, np.uint8)
        for plane, colour in zip(self.maps[episode], self.COLOURS, strict=False):
            image[plane > 0] = colour
        return image.repeat(CELL_PIXELS, axis=0).repeat(CELL_PIXELS, axis=1)
