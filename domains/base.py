"""What a domain provides: a batch of episodes, stepped together on arrays."""

from abc import ABC, abstractmethod
from typing import Any

from mahrl.arrays import Array, Doubles, Flags, Floats, Ints, Seeds
from mahrl.schema import Settings, key
from mahrl.spec import Spec


class Domain(ABC):
    """`reset` makes the arrays below, and `step` rewrites the rows of the live episodes."""

    spec: Spec
    live: Ints  # the episodes that have not ended, in any order
    observations: Floats  # [episodes, agents, observation_size]
    rewards: Doubles  # [episodes, agents]
    terminated: Flags  # [episodes, agents]
    truncated: Flags  # [episodes, agents]
    skill_rewards: Floats  # [episodes, agents, skills]

    @abstractmethod
    def reset(self, seeds: Seeds, recorded: Flags, options: dict[str, Any] | None = None) -> None:
        """Start an episode for each seed. Only `recorded` ones need their skill rewards."""

    @abstractmethod
    def step(self, actions: Floats) -> None:
        """Step the live episodes by `actions` [episodes, agents, *]. Others get rewards of 0."""

    @abstractmethod
    def metrics(self) -> dict[str, Array]:
        """Figures [episodes] about how each episode stands, with "success" if that has meaning."""

    @abstractmethod
    def state(self) -> Floats:
        """[episodes, *] The whole world, for central critics."""

    @abstractmethod
    def script(self) -> Floats:
        """[episodes, agents, action_size] What a fixed script that sees everything would do."""


class DomainSettings(Settings, ABC):
    """A domain's keys. Its module stays light, so that a bad config is refused at once."""

    id: str = key(..., "The domain's name.")

    @abstractmethod
    def spec(self) -> Spec: ...

    @abstractmethod
    def build(self) -> Domain: ...

    @abstractmethod
    def episode_bytes(self) -> int:
        """About how much memory one episode of a batch takes."""
