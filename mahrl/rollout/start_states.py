"""Episodes that go on from recorded frames, through the domain's snapshots."""

from dataclasses import dataclass, field, replace

import numpy as np

from mahrl.domains.base import Domain
from mahrl.jobs import Table, rows_of
from mahrl.policies.base import Policy


@dataclass(frozen=True)
class StartStates:
    """Begins a job's episodes in place of a reset, and may end them sooner."""

    steps: int | None = None  # the most that they go on for
    frames: Table = field(default_factory=dict)  # [episodes, ...] recorded with snapshots

    def part(self, episodes: slice) -> StartStates:
        return replace(self, frames=rows_of(self.frames, episodes))

    def begin(self, domain: Domain, policy: Policy) -> None:
        """Each episode is as it stood before its frame's step."""
        frames, everyone = self.frames, np.arange(len(domain.seeds))
        domain.start(everyone, frames["seeds"])
        domain.times[:], domain.active[:] = frames["next_times"] - 1, frames["acted"]
        domain.observations[:] = frames["observations"]
        domain.action_mask[:] = frames["action_mask"]
        domain.restore(everyone, frames["snapshots"].tolist())
        if "memory" in frames:
            policy.memory[..., : frames["memory"].shape[2]] = frames["memory"]

    def after_step(self, domain: Domain) -> None:
        """A lost life may end a return, and not the game."""
        if (over := domain.terminated[domain.live].all(axis=1)).any():
            domain.live = domain.live[~over]
