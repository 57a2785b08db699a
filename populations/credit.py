"""Credit: what an episode is worth to each agent that played it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from mahrl.core.arrays import Doubles
from mahrl.core.context import Context
from mahrl.core.spec import Spec
from mahrl.errors import SettingError
from mahrl.jobs import Result
from mahrl.optimizer import Optimizer
from mahrl.schema import Part

Assign = Callable[[Result], Doubles]


class Credit(Part, ABC):
    KIND = "credit"
    READS_TRANSITIONS: ClassVar[bool] = False  # if true, every episode is recorded

    def copies(self, spec: Spec) -> int | None:
        """A number asks for `Result.counterfactuals`, with up to so many copies of each agent."""
        return None

    @abstractmethod
    def assign(self, result: Result) -> Doubles:
        """[episodes, agents], or [episodes, 1] if all agents get the same."""

    def start(self, spec: Spec, context: Context) -> tuple[Assign, dict[str, Optimizer]]:
        """For a rule that learns: what to call in place of `assign`, and its optimizers."""
        return self.assign, {}

    def check_fit(self, spec: Spec) -> None:
        if self.copies(spec) is not None and not spec.has_counterfactuals:
            raise SettingError(
                "id",
                f"{self.id.upper() if len(self.id) < 4 else self.id} needs counterfactuals: what "
                "the same paths would earn without an agent. This domain has none; use G or "
                "fitness_critic",
            )


class TeamReturn(Credit):
    """G: every agent gets the team's return."""

    def assign(self, result: Result) -> Doubles:
        return result.returns[:, None]


class Difference(Credit):
    """D: the team's return, less that of the same paths without the agent."""

    def copies(self, spec: Spec) -> int:
        return 0

    def assign(self, result: Result) -> Doubles:
        changes = result.counterfactuals
        assert changes is not None
        gain_per_copy = changes[..., 1:] / np.arange(1, changes.shape[2])
        credit: Doubles = np.maximum(0 - changes[..., 0], gain_per_copy.max(2, initial=-np.inf))
        return credit


class DifferencePlusPlus(Difference):
    """D++: the larger of D and the best gain per copy from adding copies of the agent."""

    def copies(self, spec: Spec) -> int:
        return len(spec.agents) - 1
