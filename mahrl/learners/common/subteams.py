"""A subteam's optimizer, as the loop sees it."""

from collections.abc import Callable

from mahrl.core.arrays import Array, Metrics, Parameters, State
from mahrl.core.subteams import Subteam
from mahrl.jobs import Result
from mahrl.optimizer import CompositeOptimizer, Optimizer


class SubteamOptimizer(CompositeOptimizer):
    def __init__(self, subteam: Subteam, inner: Optimizer) -> None:
        self._subteam, self._inner = subteam, inner
        self.learning_parts = [inner]

    def ask(self) -> Parameters:
        return self._subteam.labelled(self._inner.ask())

    def champion(self) -> Parameters:
        return self._subteam.labelled(self._inner.champion())

    def update(self) -> None:
        self._inner.update()

    def tell(self, result: Result) -> None:
        self._inner.tell(self._subteam.view(result))

    def metrics(self) -> Metrics:
        return self._tagged(self._inner.metrics())

    def pictures(self, test_episode: Callable[[], Result]) -> dict[str, Array]:
        return self._tagged(self._inner.pictures(lambda: self._subteam.view(test_episode())))

    def _tagged[T](self, metrics: dict[str, T]) -> dict[str, T]:
        """A tag that other subteams might have too ends in this one's name."""
        name = self._subteam.name
        own = tuple(f"/{each}" for each in (name, *self._subteam.spec.agents))
        return {k if not name or k.endswith(own) else f"{k}/{name}": v for k, v in metrics.items()}

    def state(self) -> State:
        return self._inner.state()

    def load(self, state: State) -> None:
        self._inner.load(state)
