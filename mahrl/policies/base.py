"""What a rollout needs of a policy."""

from abc import ABC, abstractmethod

import numpy as np

from mahrl.arrays import Floats, Ints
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

    def decisions(self) -> Table:
        """Arrays [episodes, agents, ...] that `act` rewrites and that are worth recording."""
        return {}
