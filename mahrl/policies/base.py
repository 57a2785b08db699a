"""What a rollout needs of a policy."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from mahrl.arrays import Floats, Ints, Parameters
from mahrl.groups import Groups
from mahrl.jobs import Job, Table
from mahrl.scene import Scene
from mahrl.spec import Spec


class Policy(ABC):
    """Acts for every agent in every episode of a job. `start` readies it for a new job."""

    memory_size = 0

    def __init__(self, spec: Spec) -> None:
        self.spec = spec

    def start(self, job: Job) -> None:
        self.seeds, self.noise = job.action_seeds.flatten(), job.noise.flatten()
        shape = (job.seeds.size, len(self.spec.agents))
        self.actions = np.zeros((*shape, self.spec.action_size), np.float32)
        self.memory = np.zeros((*shape, self.memory_size), np.float32)  # carried between steps

    @abstractmethod
    def act(self, scene: Scene, live: Ints) -> Floats:
        """Fill the `live` rows of `actions`, and return it."""

    @property
    def option_names(self) -> list[str]:
        """What its decision "option" chooses among, if it has one."""
        return []

    def ban(self, options: Sequence[str]) -> None:  # noqa: B027
        """Never choose those of these options that it has."""

    def owners(self) -> dict[str, tuple[int, Groups]]:
        """For each parameter that differs between agents: the axis along which, and who shares."""
        return {}

    def columns(self) -> dict[str, Parameters]:
        """Further parameters that make one column of its networks act alone, by its name."""
        return {}

    def decisions(self) -> Table:
        """Arrays [episodes, agents, ...] that `act` rewrites and that are worth recording."""
        return {}
