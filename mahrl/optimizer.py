"""The part that owns parameters and improves them, by evolution or by gradients."""

from abc import ABC, abstractmethod

from numpy.random import Generator

from mahrl.arrays import Metrics, Parameters, State
from mahrl.jobs import Result


class Optimizer(ABC):
    """Each generation calls `ask`, then `update` while the episodes play, then `tell`.

    All randomness must come from the generator passed in.
    """

    @abstractmethod
    def ask(self, rng: Generator) -> Parameters:
        """A copy of the parameters for this generation's teams."""

    def update(self, rng: Generator) -> None:  # noqa: B027
        """Learn from earlier generations."""

    @abstractmethod
    def tell(self, result: Result, rng: Generator) -> None:
        """Take in the episodes that the teams from `ask` played."""

    @abstractmethod
    def champion(self) -> Parameters:
        """A copy of the parameters of the one team that now looks best."""

    @abstractmethod
    def metrics(self) -> Metrics:
        """Figures about the latest generation."""

    @abstractmethod
    def learned(self) -> Parameters:
        """Every learned parameter: what `digest` hashes and `init_from` carries over."""

    @abstractmethod
    def set_learned(self, learned: Parameters) -> None: ...

    @abstractmethod
    def state(self) -> State:
        """All that a resume needs besides `learned`."""

    @abstractmethod
    def load(self, state: State) -> None:
        """Go on from `state`."""
