"""What a generation plays: whole episodes for many teams, or the next stretch of one team's."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np

from mahrl.arrays import Array, Flags, Parameters, State
from mahrl.jobs import Job, Result, Segment, Table
from mahrl.seeds import episode_seeds


class Plan(ABC):
    KEYS: ClassVar[str]  # those that set its size
    teams: int
    episodes: int  # for each team, played side by side

    @abstractmethod
    def job(self, parameters: Parameters, seed: int, generation: int) -> Job: ...

    @abstractmethod
    def most_frames(self, episode_steps: int) -> int:
        """What a generation takes at most, if no episode is longer than `episode_steps`."""

    @abstractmethod
    def most_recorded(self, episode_steps: int) -> int:
        """How many of those frames come back as transitions."""

    def advance(self, result: Result) -> None:  # noqa: B027
        """Take note of where the generation ended."""

    def state(self) -> State:
        return {}

    def load(self, state: State) -> None:  # noqa: B027
        """Go on from `state`."""


@dataclass
class Episodes(Plan):
    """All teams meet the same worlds, so that they compare fairly."""

    KEYS = "method.population, method.episodes, domain.steps"

    teams: int
    episodes: int
    recorded: int = 0  # of each team's episodes; these also explore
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
        return Job(parameters, seeds, action_seeds, recorded.astype(float), recorded, self.gamma)

    def most_frames(self, episode_steps: int) -> int:
        return self.teams * self.episodes * episode_steps

    def most_recorded(self, episode_steps: int) -> int:
        return self.teams * self.recorded * episode_steps


@dataclass
class Segments(Plan):
    """One team explores in `episodes` environments, `steps` steps at a time.

    It keeps each env's seed and actions since its reset, from which any worker can rebuild it.
    """

    KEYS = "method.envs, method.steps"

    episodes: int
    steps: int
    teams: int = 1
    _carry: Table = field(default_factory=dict)
    _history: list[list[Array]] = field(default_factory=list)

    def job(self, parameters: Parameters, seed: int, generation: int) -> Job:
        carry, shape = self._carry, (1, self.episodes)
        seeds = (carry["seeds"] if carry else episode_seeds(seed, "train", 0, self.episodes))[None]
        segment = Segment(self.steps, self.episodes, carry, self._history)
        return Job(parameters, seeds, ~seeds, np.ones(shape), np.ones(shape, bool), segment=segment)

    def advance(self, result: Result) -> None:
        self._carry, actions = result.carry, result.transitions["actions"]
        self._history = self._history or [[] for _ in range(self.episodes)]
        for env, time in enumerate(self._carry["times"].tolist()):
            end = (env + 1) * self.steps
            if time <= self.steps:
                self._history[env].clear()
            self._history[env].append(actions[end - min(time, self.steps) : end].copy())

    def most_frames(self, episode_steps: int) -> int:
        return self.episodes * self.steps

    most_recorded = most_frames

    def state(self) -> State:
        return {"carry": self._carry, "history": [np.concatenate(each) for each in self._history]}

    def load(self, state: State) -> None:
        self._carry, self._history = state["carry"], [[actions] for actions in state["history"]]
