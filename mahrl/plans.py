"""What a generation plays: whole episodes for many teams, or the next stretch of one team's."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple

import numpy as np

from mahrl.core.arrays import Array, Parameters, Seeds, State
from mahrl.core.context import Clock
from mahrl.core.saved import Saved
from mahrl.core.seeds import episode_seeds
from mahrl.jobs import Job, Result, Segment, Table

GROWTH = 1.5  # of episodes' mean length, that is allowed for from one generation to the next


class ExtraTeam(NamedTuple):
    """A team that plays in worlds of its own. A probe looks for hard ones; any other explores."""

    parameters: Parameters  # [1, ...] those that differ from the scored teams'
    is_probe: bool = False


class Plan(Saved, ABC):
    KEYS: ClassVar[str]  # those that set its size
    teams: int
    episodes: int  # for each team, played side by side

    @abstractmethod
    def job(
        self, parameters: Parameters, seed: int, clock: Clock, extra: Sequence[ExtraTeam] = ()
    ) -> Job: ...

    @abstractmethod
    def most_frames(self, episode_steps: int) -> int:
        """What a generation takes at most, if no episode is longer than `episode_steps`."""

    @abstractmethod
    def most_recorded(self, episode_steps: int) -> int:
        """How many of those frames come back as transitions."""

    def likely_frames(self, episode_steps: int, mean_length: float) -> int:
        """What a generation is unlikely to exceed, after one with episodes of `mean_length`."""
        return self.most_frames(episode_steps)

    @property
    def least_share(self) -> float:
        """The smallest that `shrink` can make a generation."""
        return 1

    def shrink(self, share: float) -> None:
        """Make the next generation this share of its full size, since the budget is ending."""

    def advance(self, result: Result) -> Result:
        """Take note of where the generation ended; return what optimizers should hear of it."""
        return result


@dataclass
class Episodes(Plan):
    """All teams meet the same worlds, so that they compare fairly."""

    KEYS = "method.population, method.episodes, domain.steps"
    SAVED: ClassVar = {"hard": "_hard"}

    teams: int
    episodes: int
    gamma: float = 1.0
    exploring: int = 0  # of each team's episodes; these are recorded
    recorded: int = 0  # at least so many are recorded, whether they explore or not
    copies: int | None = None  # see `Job.copies`
    own_worlds: bool = False  # for teams that are not compared
    probes: int = 0  # copies of the probe team, whose worst worlds are played again
    rematches: int = 0  # the most such worlds in a generation
    explorers: int = 0  # the most other extra teams
    _hard: Seeds = field(default_factory=lambda: np.zeros(0, np.uint64))
    _fewer: int | None = None  # episodes, as the budget ends

    @property
    def _extra(self) -> int:
        return self.probes + self.explorers

    def job(
        self, parameters: Parameters, seed: int, clock: Clock, extra: Sequence[ExtraTeam] = ()
    ) -> Job:
        teams, episodes, generation = self.teams, self._fewer or self.episodes, clock.generations
        probes = [team for team in extra if team.is_probe] * self.probes
        extra = probes + [team for team in extra if not team.is_probe]
        rows = np.arange(teams + len(extra))
        # Teams record different episodes, so that every world is recorded.
        turn = (np.arange(episodes) - rows[:, None]) % episodes
        turn[teams:], turn[teams + self.probes :] = episodes, -1

        def stream(count: int) -> Seeds:
            first = generation * count * self.episodes
            return episode_seeds(seed, "train", first, count * episodes).reshape(count, episodes)

        alike = 0 if self.own_worlds else teams - 1
        seeds = stream(teams + self._extra - alike)[(rows - alike).clip(min=0)]
        seeds[:teams, : len(self._hard)] = self._hard[:episodes]
        self._probed, self._generation = seeds[teams : teams + self.probes].ravel(), generation
        action_seeds = ~stream(teams + self._extra)[: len(rows)]
        noise, recorded = turn < self.exploring, turn < max(self.exploring, self.recorded)
        arrays = seeds, action_seeds, noise.astype(float), recorded
        return Job(self._joined(parameters, extra), *arrays, self.gamma, copies=self.copies)

    def _joined(self, parameters: Parameters, extra: Sequence[ExtraTeam]) -> Parameters:
        """The parameters of all the teams, the extra ones included."""
        differing = {name for team in extra for name in team.parameters}
        rows, joined = np.arange(self.teams + len(extra)), dict(parameters)
        for name, array in parameters.items() if extra else ():
            if len(array) > 1 or name in differing:
                joined[name] = array[rows % len(array)]
        for row, team in enumerate(extra, self.teams):
            for name, array in team.parameters.items():
                joined[name][row] = array[0]
        return joined

    def advance(self, result: Result) -> Result:
        scored = self.teams * (self._fewer or self.episodes)
        if self.probes:
            by_side = result.side_returns[0, scored:][: len(self._probed)]
            returns = by_side[:, self._generation % by_side.shape[1]]  # sides take turns
            worst = returns.argsort(kind="stable")[: (returns < np.median(returns)).sum()]
            self._hard = np.concatenate([self._probed[worst], self._hard])[: self.rematches]
        return result.first(scored) if self._extra else result

    def most_frames(self, episode_steps: int) -> int:
        return (self.teams + self._extra) * self.episodes * episode_steps

    def likely_frames(self, episode_steps: int, mean_length: float) -> int:
        return self.most_frames(
            min(math.ceil(GROWTH * mean_length) or episode_steps, episode_steps)
        )

    @property
    def least_share(self) -> float:
        return 1 / self.episodes

    def shrink(self, share: float) -> None:
        self._fewer = max(int(share * self.episodes), 1)

    def most_recorded(self, episode_steps: int) -> int:
        scored = self.teams * max(self.exploring, self.recorded)
        return (scored + self.explorers * self.episodes) * episode_steps


@dataclass
class Segments(Plan):
    """One team explores in `episodes` environments, `steps` steps at a time.

    It keeps each env's seed and actions since its reset, from which any worker can rebuild it.
    """

    KEYS = "method.envs, method.steps"

    episodes: int
    steps: int
    with_states: bool = False
    with_snapshots: bool = False
    # The most frames that optimizers' own rollouts add, from the plan's and an episode's steps.
    extra_frames: Callable[[int, int], int] = lambda own, episode_steps: 0
    teams: int = 1
    _carry: Table = field(default_factory=dict)
    _history: list[list[Array]] = field(default_factory=list)

    def job(
        self, parameters: Parameters, seed: int, clock: Clock, extra: Sequence[ExtraTeam] = ()
    ) -> Job:
        carry, shape = self._carry, (1, self.episodes)
        seeds = (carry["seeds"] if carry else episode_seeds(seed, "train", 0, self.episodes))[None]
        segment = Segment(self.steps, self.episodes, carry, self._history)
        flags = np.ones(shape), np.ones(shape, bool)
        job = Job(parameters, seeds, ~seeds, *flags, segment=segment)
        return replace(job, with_states=self.with_states, with_snapshots=self.with_snapshots)

    def advance(self, result: Result) -> Result:
        self._carry, actions = result.carry, result.transitions["actions"]
        self._history = self._history or [[] for _ in range(self.episodes)]
        for env, time in enumerate(self._carry["times"].tolist()):
            end = (env + 1) * self.steps
            if time <= self.steps:
                self._history[env].clear()
            self._history[env].append(actions[end - min(time, self.steps) : end].copy())
        return result

    def most_frames(self, episode_steps: int) -> int:
        own = self.episodes * self.steps
        return own + self.extra_frames(own, episode_steps)

    def most_recorded(self, episode_steps: int) -> int:
        return self.episodes * self.steps

    def state(self) -> State:
        return {"carry": self._carry, "history": [np.concatenate(each) for each in self._history]}

    def load(self, state: State) -> None:
        self._carry, self._history = state["carry"], [[actions] for actions in state["history"]]
