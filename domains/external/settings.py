"""The keys of a domain that is someone else's environment."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from pydantic import ConfigDict

from mahrl.domains.base import Domain, DomainSettings
from mahrl.schema import Count, key
from mahrl.spec import Spec

if TYPE_CHECKING:
    from pettingzoo import ParallelEnv

ENVS_IN_A_BATCH = 16


class ExternalSettings(DomainSettings):
    """Any PettingZoo or Gymnasium environment. Other keys go to its factory as they are."""

    model_config = ConfigDict(extra="allow")

    WANTS_WORKERS = True

    max_episode_steps: Count | None = key(None, "Truncate episodes after this many steps.")

    _wants_skills: bool = False
    _skill_function: str | None = None

    @property
    def keys(self) -> dict[str, Any]:
        return self.model_extra or {}

    def open(self) -> "ParallelEnv":
        from mahrl.domains.external.opening import open_env

        return open_env(self.id, self.keys, self.max_episode_steps)

    @cached_property
    def _spec(self) -> Spec:
        from mahrl.domains.external.probe import probe

        return probe(self, self._wants_skills, self._skill_function)

    def spec(self) -> Spec:
        return self._spec

    def build(self) -> Domain:
        from mahrl.domains.external.adapter import Adapter

        return Adapter(self, self.spec(), self._skill_function)

    def drawing(self) -> "ExternalSettings":
        return self.model_copy(update={"render_mode": "rgb_array"})

    def batch_episodes(self, spec: Spec) -> int:
        return ENVS_IN_A_BATCH

    def with_skills(self, rewards: str | None) -> "ExternalSettings":
        copy = ExternalSettings(id=self.id, max_episode_steps=self.max_episode_steps, **self.keys)
        copy._wants_skills, copy._skill_function = True, rewards
        return copy
