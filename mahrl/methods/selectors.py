"""Selectors: how each agent picks among the skills, and how it learns to."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from mahrl.core.arrays import Array
from mahrl.core.schedule import Chance, Rate, Schedule
from mahrl.core.spec import USUAL_STEPS, Spec
from mahrl.errors import SettingError
from mahrl.groups import Groups
from mahrl.learners.off_policy.dqn import DQNSettings
from mahrl.learners.off_policy.settings import ReplaySettings
from mahrl.policies.inputs import Inputs
from mahrl.policies.upper import Sampling
from mahrl.policies.view import View
from mahrl.schema import Amount, Count, Part, Positive, Share, Whole, changed, key

LONGEST_PRACTICE = 24  # steps
MOST_ROLES = 8  # by default
OF_EVOLUTION = (
    *("rematches", "formation", "evals", "credit", "fitness", "gamma"),
    *("selection", "variation", "favour_spent"),
)


class Selector(Part, ABC):
    """On its own, a rule that learns nothing. Derive from `Evolved` to have a network evolve."""

    KIND = "selector"
    CARRIED = frozenset({"hold", "compass"})
    EVOLVES: ClassVar[bool] = False
    IDLES: ClassVar[tuple[str, ...]] = (*OF_EVOLUTION, "network", "hidden", "population_per")

    hold: Count = key(1, "Steps for which each choice is followed.")
    compass: bool | None = key(
        None, "Also offer moves east, north, west and south; null means on the rover."
    )

    @abstractmethod
    def scores(self, view: View) -> Array:
        """[episodes, agents, options], or what broadcasts to it. The best available one acts."""

    def memory_size(self, inputs: int, options: int) -> int:
        """The width of `view.memory`, given that of `view.inputs`."""
        return 0

    def offers_compass(self, spec: Spec) -> bool:
        return spec.has_readings and spec.action_size == 2 if self.compass is None else self.compass

    def pools(self, spec: Spec) -> bool:
        """Whether `view.inputs` holds only the strongest reading of each channel."""
        return False

    def inputs(self, spec: Spec) -> Inputs:
        return Inputs(spec.observation_size)

    def check_fit(self, spec: Spec) -> None:
        self.inputs(spec)
        if self.compass and (spec.continuous, spec.options) != (2, 0):
            reason = f"needs actions of two values, and this domain's have {spec.continuous}"
            raise SettingError("compass", reason)


class RandomSelector(Selector):
    """Picks evenly among the available options."""

    def scores(self, view: View) -> Array:
        return view.uniform(len(view.options))


class Networked(Selector):
    """Each agent's network scores the options."""

    CARRIED = Selector.CARRIED | {"pooled", "time_feature"}
    IDLES: ClassVar[tuple[str, ...]] = OF_EVOLUTION

    pooled: bool | None = key(
        None, "See only each channel's strongest reading; null means on the rover."
    )
    time_feature: bool | None = key(
        None, "See the share of the episode's steps that remains; null means on the rover."
    )

    roles: Annotated[Whole, Field(le=1024)] = key(
        0, "Agents of a type are dealt so many numbers in turn, and each sees its own."
    )
    compares: bool = key(
        False,
        "Remember, and score each option by its own features too: its value, its gain, and its "
        "recent use.",
    )

    def scores(self, view: View) -> Array:
        return view.network(view.inputs)

    def network_inputs(self, inputs: int, options: int) -> int:
        """The width of what `scores` gives to `view.network`, given that of `view.inputs`."""
        return inputs

    def pools(self, spec: Spec) -> bool:
        return spec.reads_channels("pooled", self.pooled)

    def inputs(self, spec: Spec) -> Inputs:
        observed = spec.pooled_size if self.pools(spec) else spec.observation_size
        timed = spec.has_readings if self.time_feature is None else self.time_feature
        inputs = Inputs.of(observed, spec, timed)
        return replace(inputs, size=inputs.size + self.roles, ids=self.roles)


class Evolved(Networked):
    """Networks co-evolve on the team's return."""

    EVOLVES, IDLES = True, ()


class Learned(DQNSettings, ReplaySettings, Networked):
    """DQN learns each network from the team's rewards."""

    gamma: Share = changed(ReplaySettings, "gamma", 0.95)
    n_step: Annotated[Count, Field(le=1000)] = changed(ReplaySettings, "n_step", 10)
    epsilon: Chance = changed(DQNSettings, "epsilon", Schedule(start=1, floor=0.2, frames=400_000))
    updates_per_frame: Amount = changed(ReplaySettings, "updates_per_frame", 0.005)

    def check_fit(self, spec: Spec) -> None:
        super().check_fit(spec)
        self.refuse_unused(["compares"], "needs evolved or ppo selectors")
        sizes = self.inputs(spec).size, len(spec.skills)
        if self.memory_size(*sizes) or self.network_inputs(*sizes) != sizes[0]:
            raise SettingError("id", "DQN learns from view.inputs alone; derive it from Evolved")

    def scores(self, view: View) -> Array:
        """A team explores by one ranking for a whole episode, or it would never stay together."""
        values = view.network(view.inputs)
        if view.epsilon is None:
            return values
        return np.where(view.uniform(1) < view.epsilon[:, None, None], view.ranking(), values)


class Both(Learned, Evolved):
    """Networks co-evolve, and DQN's join them from time to time."""

    sync_period: Count = key(2, "Generations between copies into the populations.")


class Proximal(Networked):
    """PPO learns each network from the team's rewards, with a bonus for rare events."""

    IDLES: ClassVar[tuple[str, ...]] = (*OF_EVOLUTION, "population", "episodes")

    hold: Count = key(
        1, "Steps for which each choice is followed; by default 2 with continuous actions."
    )
    time_feature: bool | None = key(
        None,
        "See the share of the episode's steps that remains; null means if their number is known.",
    )
    compares: bool = changed(Networked, "compares", True)
    envs: Count = key(32, "Environments played side by side; by default 8 to 128, by the budget.")
    steps: Count = key(64, "Steps in each of them in a generation.")
    gamma: Share = key(0.99, "The discount of one step.")
    gae_lambda: Share = key(0.93, "Lambda of the generalised advantage, for one choice.")
    epochs: Count = key(2, "Passes over each generation's choices.")
    minibatches: Count = key(4, "Updates in each pass.")
    rate: Rate = key(Schedule(start=2e-3, floor=2e-4), "The learning rate (Adam).")
    clip: Positive = key(0.2, "How far the ratio of new to old probability may move from 1.")
    barrier: Rate = key(
        Schedule(start=0.01, floor=1e-3),
        "The weight of the options' mean log chance, which keeps all in use.",
    )
    team_reward: Share = key(
        0.5, "The share of each agent's reward that is replaced by the mean over its side."
    )
    novelty: Rate = key(
        Schedule(start=0.3, temperature=1.5),
        "The weight of the bonus for rare changes in what agents see.",
    )
    unison: Share = key(
        0.6, "The share of training episodes in which all agents draw the same random numbers."
    )

    practice: Chance = key(
        Schedule(start=0.6, temperature=5, floor=0.1),
        "The share of training in which agents keep to a random option, and skills explore.",
    )

    def sampling(self, spec: Spec) -> Sampling:
        spell = min((spec.steps or USUAL_STEPS) // 4, LONGEST_PRACTICE)
        return Sampling(self.unison, max(spell // self.hold, 1) * self.hold)

    def suited_to(self, spec: Spec, frames: int | None) -> dict[str, Any]:
        """Its defaults for a domain and a budget."""
        envs = 2 ** round(math.log2((frames or 1e6) / 1000) / 2)
        return {
            "hold": 2 if spec.continuous else 1,
            "time_feature": spec.steps is not None,
            "roles": usual_roles(spec),
            "envs": min(max(envs, 8), 128),
        }


def usual_roles(spec: Spec) -> int:
    """One for each agent of a type. In a crowd, agents go by where they are instead."""
    most = int(Groups(spec.kinds).sizes.max())
    return most if 1 < most <= MOST_ROLES else 0


class Automatic(Proximal):
    """`evolved` on most rover worlds, or if any key of evolution is set; else `ppo`."""

    IDLES = ()
