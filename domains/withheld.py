"""A compiled domain with some of its help withheld: its channels and masks, or its skills."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from mahrl.core.arrays import Flags, Floats, Ints, Seeds
from mahrl.core.spec import Skill, Spec
from mahrl.domains.base import Domain, DomainSettings, returns_by_agent
from mahrl.domains.proxies import DomainProxy, SettingsProxy
from mahrl.jobs import Table


class WithheldSettings(SettingsProxy):
    """If `opaque`, it looks like a plain env, and still steps at its own speed."""

    def __init__(self, domain: DomainSettings, opaque: bool, keeps_skills: bool) -> None:
        super().__init__(domain, opaque, keeps_skills)
        self._opaque, self._keeps_skills = opaque, keeps_skills

    def spec(self) -> Spec:
        spec = self._domain.spec()
        spec = spec if self._keeps_skills else replace(spec, skills=())
        if not self._opaque:
            return spec
        skills, width = tuple(map(Skill, spec.skill_names)), spec.observation_size
        return replace(
            spec,
            skills=skills,
            skill_inputs=width,
            channels=(),
            has_readings=False,
            is_scaled=False,
        )

    def build(self) -> Domain:
        return cast(Domain, Withheld(self._domain.build(), self.spec()))


class Withheld(DomainProxy):
    def prepare(self, recorded: Flags, most_steps: int | None = None) -> None:
        super().prepare(recorded, most_steps)
        if self.spec.skills:
            self.skill_rewards = self._domain.skill_rewards
        self._returns = np.zeros(self._domain.rewards.shape)

    def start(self, episodes: Ints, seeds: Seeds, options: dict[str, Any] | None = None) -> None:
        super().start(episodes, seeds, options)
        self._returns[episodes] = 0

    def step(self, actions: Floats) -> None:
        self._domain.step(actions)
        self._returns += self._domain.rewards

    def metrics(self) -> Table:
        return self._domain.metrics() | returns_by_agent(self.spec, self._returns)
