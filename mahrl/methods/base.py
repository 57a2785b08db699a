"""What a method provides: a policy, optimizers, and the episodes of one generation."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from mahrl.arrays import Flags, Parameters
from mahrl.jobs import Job
from mahrl.optimizer import Optimizer
from mahrl.policies.base import Policy
from mahrl.schema import Settings, key
from mahrl.seeds import episode_seeds
from mahrl.spec import Spec


@dataclass(frozen=True)
class Plan:
    """A generation's episodes. All teams meet the same worlds, so that they compare fairly."""

    teams: int
    episodes: int  # for each team
    recorded: int = 0  # of each team's episodes
    noise: float = 0.0  # in the recorded episodes
    gamma: float = 1.0

    @cached_property
    def _recorded(self) -> Flags:
        """[teams, episodes] Teams record different episodes, so that every world is recorded."""
        turn = (np.arange(self.episodes) - np.arange(self.teams)[:, None]) % self.episodes
        return turn < self.recorded

    def job(self, parameters: Parameters, seed: int, generation: int) -> Job:
        recorded = self._recorded
        worlds = episode_seeds(seed, "train", generation * self.episodes, self.episodes)
        actions = ~episode_seeds(seed, "train", generation * recorded.size, recorded.size)
        seeds, action_seeds = worlds[None].repeat(self.teams, 0), actions.reshape(recorded.shape)
        return Job(
            parameters,
            seeds,
            action_seeds,
            np.where(recorded, self.noise, 0.0),
            recorded,
            self.gamma,
        )


class Method(Settings, ABC):
    """A method's keys and its wiring.

    Its module stays light, importing kernels and torch inside the functions that need them, so
    that a bad config is refused at once and workers never load torch.
    """

    id: str = key(..., "The method's name.")

    @abstractmethod
    def policy(self, spec: Spec) -> Policy: ...

    @abstractmethod
    def plan(self) -> Plan: ...

    def optimizers(self, spec: Spec, rng: Generator, device: str) -> dict[str, Optimizer]:
        return {}

    def memory(self, spec: Spec) -> dict[str, int]:
        """About how many bytes its parts need, under the keys that set each part's size."""
        return {}
