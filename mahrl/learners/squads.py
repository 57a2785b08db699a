"""A squad's optimizer, as the loop sees it."""

from collections.abc import Callable
from typing import TypeVar

from mahrl.arrays import Array, Metrics, Parameters, State
from mahrl.jobs import Result
from mahrl.optimizer import Optimizer
from mahrl.squads import Squad

T = TypeVar("T")


class OfASquad(Optimizer):
    def __init__(self, squad: Squad, inner: Optimizer) -> None:
        self._squad, self._inner = squad, inner

    def ask(self) -> Parameters:
        return self._squad.labelled(self._inner.ask())

    def champion(self) -> Parameters:
        return self._squad.labelled(self._inner.champion())

    def update(self) -> None:
        self._inner.update()

    def tell(self, result: Result) -> None:
        self._inner.tell(self._squad.view(result))

    def metrics(self) -> Metrics:
        return self._tagged(self._inner.metrics())

    def pictures(self, test_episode: Callable[[], Result]) -> dict[str, Array]:
        return self._tagged(self._inner.pictures(lambda: self._squad.view(test_episode())))

    def _tagged(self, figures: dict[str, T]) -> dict[str, T]:
        """A tag that other squads might have too ends in this one's name."""
        name = self._squad.name
        own = tuple(f"/{each}" for each in (name, *self._squad.spec.agents))
        return {k if not name or k.endswith(own) else f"{k}/{name}": v for k, v in figures.items()}

    def learned(self) -> Parameters:
        return self._inner.learned()

    def set_learned(self, learned: Parameters) -> None:
        self._inner.set_learned(learned)

    def state(self) -> State:
        return self._inner.state()

    def load(self, state: State) -> None:
        self._inner.load(state)
