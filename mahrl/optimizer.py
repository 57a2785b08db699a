"""The part that owns parameters and improves them, by evolution or by gradients."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from mahrl.core.arrays import Array, Metrics, Parameters, State
from mahrl.core.saved import Saved
from mahrl.core.spec import Spec
from mahrl.jobs import Job, Result, Table
from mahrl.plans import ExtraTeam
from mahrl.schema import Settings


class Pretrained(NamedTuple):
    """Another run's kept team, and all that the run had learned at its last checkpoint."""

    method: Settings
    spec: Spec
    parameters: Parameters
    learned: dict[str, Parameters]


class Archive(Protocol):
    """What lies outside a run. InputError says why something cannot be had."""

    def loop_state(self, folder: str) -> State: ...

    def pretrained(self, folder: str) -> Pretrained: ...

    def demonstrations(self, source: str, episodes: int | tuple[int, ...] | None) -> Table:
        """The transitions of whole episodes, end to end, with their pictures packed."""


class Optimizer(Saved, ABC):
    """Each generation calls `ask`, then `update` while the episodes play, then `tell`."""

    def ask(self) -> Parameters:
        """A copy of the parameters for this generation's teams, and of how they explore."""
        return self.champion()

    def update(self) -> None:
        """Learn from earlier generations."""

    @abstractmethod
    def tell(self, result: Result) -> None:
        """Take in what the teams from `ask` played."""

    def extra_teams(self) -> list[ExtraTeam]:
        """After `ask`: teams of its own that play in this generation, and are not scored."""
        return []

    def roll_out(self, play: Callable[[Job], Result | None]) -> None:
        """After `tell`: play further jobs. `play` gives None once the budget has no room."""

    @abstractmethod
    def champion(self) -> Parameters:
        """A copy of the parameters of the one team that now looks best."""

    def metrics(self) -> Metrics:
        """Metrics about the latest generation."""
        return {}

    def histograms(self) -> dict[str, Array]:
        """Values whose spread the dashboard shows at each test, besides the weights."""
        return {}

    def pictures(self, test_episode: Callable[[], Result]) -> dict[str, Array]:
        """Images [height, width] in [0, 1] for the dashboard, at each test. It must change nothing.

        `test_episode` plays and records one held-out episode of the champion.
        """
        return {}

    @abstractmethod
    def learned(self) -> Parameters:
        """Every learned parameter: what `digest` hashes and `init_from` carries over."""

    @abstractmethod
    def set_learned(self, learned: Parameters) -> None: ...

    def load_sources(self, archive: Archive) -> None:
        """As a run begins, take what its keys ask for from outside it."""


class CompositeOptimizer(Optimizer):
    """One whose learned parameters are held by its parts."""

    learning_parts: Sequence[Any] = ()  # each with `learned` and `set_learned`

    def learned(self) -> Parameters:
        return {k: v for part in self.learning_parts for k, v in part.learned().items()}

    def set_learned(self, learned: Parameters) -> None:
        for part in self.learning_parts:
            part.set_learned(learned)


class AuxiliaryLearner(CompositeOptimizer):
    """One that helps another to learn, and is no part of the champion."""

    def champion(self) -> Parameters:
        return {}
