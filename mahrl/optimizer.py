"""The part that owns parameters and improves them, by evolution or by gradients."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from mahrl.arrays import Array, Metrics, Parameters, State
from mahrl.jobs import Result


class Optimizer(ABC):
    """Each generation calls `ask`, then `update` while the episodes play, then `tell`."""

    def ask(self) -> Parameters:
        """A copy of the parameters for this generation's teams, and of how they explore."""
        return self.champion()

    def update(self) -> None:  # noqa: B027
        """Learn from earlier generations."""

    @abstractmethod
    def tell(self, result: Result) -> None:
        """Take in what the teams from `ask` played."""

    @abstractmethod
    def champion(self) -> Parameters:
        """A copy of the parameters of the one team that now looks best."""

    def metrics(self) -> Metrics:
        """Figures about the latest generation."""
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

    def borrow(self, read: Callable[[str], State]) -> None:  # noqa: B027
        """As a run begins, take what its keys ask for from others. `read` gives a loop's state."""

    def state(self) -> State:
        """All that a resume needs besides `learned`."""
        return {}

    def load(self, state: State) -> None:  # noqa: B027
        """Go on from `state`."""
