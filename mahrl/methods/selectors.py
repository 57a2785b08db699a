"""Selectors: how each agent picks among the skills, and how it learns to."""

from abc import ABC, abstractmethod
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from mahrl.core.arrays import Array
from mahrl.core.schedule import Chance, Schedule
from mahrl.core.spec import Spec
from mahrl.errors import SettingError
from mahrl.learners.off_policy.dqn import DQNSettings
from mahrl.learners.off_policy.settings import ReplaySettings
from mahrl.policies.inputs import Inputs
from mahrl.policies.view import View
from mahrl.schema import Amount, Count, Part, Share, changed, key

_OF_EVOLUTION = (
    *("rematches", "formation", "evals", "credit", "fitness", "gamma"),
    *("selection", "variation", "favour_spent"),
)


class Selector(Part, ABC):
    """On its own, a rule that learns nothing. Derive from `Evolved` to have a network evolve."""

    KIND = "selector"
    CARRIED = frozenset({"hold", "compass"})
    EVOLVES: ClassVar[bool] = False
    IDLES: ClassVar[tuple[str, ...]] = (*_OF_EVOLUTION, "network", "hidden", "population_per")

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
        if self.compass and spec.action_size != 2:
            reason = f"needs actions of two values, and this domain's have {spec.action_size}"
            raise SettingError("compass", reason)


class RandomSelector(Selector):
    """Picks evenly among the available options."""

    def scores(self, view: View) -> Array:
        return view.uniform(len(view.options))


class Networked(Selector):
    """Each agent's network scores the options."""

    CARRIED = Selector.CARRIED | {"pooled", "time_feature"}
    IDLES: ClassVar[tuple[str, ...]] = _OF_EVOLUTION

    pooled: bool | None = key(
        None, "See only each channel's strongest reading; null means on the rover."
    )
    time_feature: bool | None = key(
        None, "See the share of the episode's steps that remains; null means on the rover."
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
        return Inputs.of(
            observed, spec, spec.has_readings if self.time_feature is None else self.time_feature
        )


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
