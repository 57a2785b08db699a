"""A domain as the methods that use skills need it, with any that a user's function rewards."""

from contextlib import closing
from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np

from mahrl.core.spec import Skill, Spec
from mahrl.domains.base import Domain, DomainSettings
from mahrl.domains.external.settings import ExternalSettings
from mahrl.domains.proxies import SettingsProxy
from mahrl.domains.skill_function import SkillFunction
from mahrl.errors import RunError, SettingError


def with_skills(domain: DomainSettings, function: str | None) -> DomainSettings:
    if isinstance(domain, ExternalSettings):
        return domain.with_skills(function)
    return cast(DomainSettings, SkillFunctionSettings(domain, function)) if function else domain


class SkillFunctionSettings(SettingsProxy):
    def __init__(self, domain: DomainSettings, function: str) -> None:
        super().__init__(domain, function)
        self._function = function

    def spec(self) -> Spec:
        return self._spec

    @cached_property
    def _spec(self) -> Spec:
        """The function's skills show only when it is called, so this takes one step."""
        own = self._domain.spec()
        with closing(SkillFunction(self._domain.build(), own, self._function)) as domain:
            domain.reset(np.zeros(1, np.uint64), np.ones(1, bool))
            domain.unlisted = {}
            try:
                domain.step(np.zeros((1, len(own.agents), own.action_size), np.float32))
            except RunError as error:
                raise SettingError("method.skills.rewards", str(error)) from None
        inputs = own.skill_inputs if own.skills else own.observation_size
        reads_all = own.has_readings or inputs < own.observation_size
        more = (Skill(name, reads_all=reads_all, has_units=True) for name in domain.unlisted)
        return replace(own, skills=(*own.skills, *more), skill_inputs=inputs)

    def build(self) -> Domain:
        return cast(Domain, SkillFunction(self._domain.build(), self.spec(), self._function))
