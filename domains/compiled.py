"""What the compiled forms of the benchmarks that papers use share: endings and snapshots."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from mahrl.core.arrays import Array, Flags, Floats, Ints
from mahrl.domains.base import Domain, as_snapshots, from_snapshots
from mahrl.system.compiled import kernel


class CompiledWorld(Domain):
    """All its agents act at every step, and end together."""

    def prepare(self, recorded: Flags, most_steps: int | None = None) -> None:
        super().prepare(recorded)
        self._held: list[Array] = []

    def held(self, shape: tuple[int, ...], dtype: Any) -> Array:
        """A new array [episodes, *shape] that snapshots will include."""
        self._held.append(np.zeros((len(self.seeds), *shape), dtype))
        return self._held[-1]

    @abstractmethod
    def advance(self, actions: Floats) -> None:
        """Move the live episodes, and set their observations, rewards and terminations."""

    def step(self, actions: Floats) -> None:
        self.rewards.fill(0)
        self.advance(actions)
        assert self.spec.steps
        self.live = _going_on(
            self.live, self.times, self.spec.steps, self.terminated, self.truncated
        )

    def snapshots(self, episodes: Ints) -> list[bytes]:
        return as_snapshots(self._held, episodes)

    def restore(self, episodes: Ints, snapshots: Sequence[bytes]) -> None:
        from_snapshots(snapshots, self._held, episodes)


@kernel
def _going_on(live: Ints, times: Ints, limit: int, terminated: Flags, truncated: Flags) -> Ints:
    kept, count = np.empty_like(live), 0
    for episode in live:
        times[episode] += 1
        if terminated[episode, 0]:
            continue
        if times[episode] == limit:
            truncated[episode] = True
        else:
            kept[count], count = episode, count + 1
    return kept[:count]
