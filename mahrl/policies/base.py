"""What a rollout needs of a policy."""

from abc import ABC, abstractmethod
from typing import Protocol

import numpy as np

from mahrl.arrays import Array, Floats, Ints
from mahrl.jobs import Job
from mahrl.spec import Spec


class Scene(Protocol):
    """What a policy is shown: a domain's batch, or the observations passed to `team.act`."""

    observations: Floats  # [episodes, agents, observation_size]

    def script(self) -> Floats: ...


class Policy(ABC):
    """Acts for every agent in every episode of a job. `start` readies it for a new job."""

    actions: Floats  # [episodes, agents, action_size]

    def __init__(self, spec: Spec) -> None:
        self.spec = spec

    def start(self, job: Job) -> None:
        self.seeds, self.noise = job.action_seeds.flatten(), job.noise.flatten()
        shape = (job.seeds.size, len(self.spec.agents), self.spec.action_size)
        self.actions = np.zeros(shape, np.float32)

    @abstractmethod
    def act(self, scene: Scene, live: Ints, time: int) -> Floats:
        """Fill the `live` rows of `actions` for step number `time` (from 0), and return it."""

    def decisions(self) -> dict[str, Array]:
        """Arrays [episodes, agents, ...] that `act` rewrites and that are worth recording."""
        return {}
