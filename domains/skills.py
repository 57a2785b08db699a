"""A domain as the methods that use skills need it, with any that a user's function rewards."""

import math
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from mahrl.core.arrays import Flags, Floats, Ints, Seeds
from mahrl.core.findings import Findings
from mahrl.core.spec import Skill, Spec
from mahrl.domains.base import Domain, DomainSettings
from mahrl.domains.external.settings import ExternalSettings
from mahrl.errors import RunError, SettingError, suggest, with_traceback
from mahrl.system import plugins


def opaque(domain: DomainSettings) -> ExternalSettings:
    """The domain as a plain PettingZoo env, which has no channels and no compiled masks."""
    return domain if isinstance(domain, ExternalSettings) else ExternalSettings(**domain.as_tree())


def with_skills(domain: DomainSettings, function: str | None) -> DomainSettings:
    if isinstance(domain, ExternalSettings):
        return domain.with_skills(function)
    return cast(DomainSettings, SkillFunctionSettings(domain, function)) if function else domain


class SkillFunctionSettings:
    """Stands in for a domain's settings. All that it does not define is the domain's own."""

    def __init__(self, domain: DomainSettings, function: str) -> None:
        self._domain, self._function = domain, function

    def __getattr__(self, name: str) -> Any:
        return getattr(self._domain, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._domain, self._function)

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

    def given(self, findings: Findings) -> DomainSettings:
        return with_skills(self._domain.given(findings), self._function)

    def drawing(self) -> DomainSettings:
        return with_skills(self._domain.drawing(), self._function)


class SkillFunction:
    """Stands in for the domain. The function is called only in episodes that are recorded."""

    unlisted: dict[str, None] | None = None  # if set, it gathers the names that `spec` lacks

    def __init__(self, domain: Domain, spec: Spec, function: str) -> None:
        self._domain, self.spec, self._name = domain, spec, function
        self._function = plugins.load(function)
        self._slots = {name: slot for slot, name in enumerate(spec.skill_names)}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._domain, name)

    def prepare(self, recorded: Flags, most_steps: int | None = None) -> None:
        self._domain.prepare(recorded, most_steps)
        shape = (*self._domain.active.shape, len(self.spec.skills))
        self.skill_rewards = np.zeros(shape, np.float32)
        self.skill_mask = np.zeros((*shape[:2], shape[2] * (not self.spec.has_readings)), "f4")

    def start(self, episodes: Ints, seeds: Seeds, options: dict[str, Any] | None = None) -> None:
        self._domain.start(episodes, seeds, options)
        self._copy_mask()

    def reset(self, seeds: Seeds, recorded: Flags, options: dict[str, Any] | None = None) -> None:
        self.prepare(recorded)
        self.start(np.arange(len(seeds)), seeds, options)

    def _copy_mask(self) -> None:
        own = self._domain.skill_mask
        self.skill_mask[..., : own.shape[2]] = own

    def step(self, actions: Floats) -> None:
        domain = self._domain
        episodes = domain.live[domain.recorded[domain.live]]
        before = domain.observations[episodes]
        domain.step(actions)
        self._copy_mask()
        self.skill_rewards[..., : len(domain.spec.skills)] = domain.skill_rewards
        self.skill_rewards[..., len(domain.spec.skills) :] = 0
        if len(episodes):
            self._reward(episodes, before, actions[episodes])

    def _reward(self, episodes: Ints, before: Floats, actions: Floats) -> None:
        domain, spec = self._domain, self.spec
        ended = np.setdiff1d(episodes, domain.live).tolist()
        endings = {each: self._ending(each) for each in ended}
        after, names = domain.observations[episodes], domain.spec.skill_names
        for slot, agent in enumerate(spec.agents):
            space = spec.observation_spaces[slot]
            rows = np.flatnonzero(domain.acted[episodes, slot])
            seen, following = (
                each[rows, slot, : space.width].reshape(-1, *space.shape)
                for each in (before, after)
            )
            acted, own = actions[rows, slot], episodes[rows]
            steps = zip(
                own.tolist(),
                seen,
                (spec.action_spaces[slot].action(row, row[spec.continuous :]) for row in acted),
                following,
                domain.rewards[own, slot].tolist(),
                domain.skill_rewards[own, slot].tolist(),
                strict=True,
            )
            for episode, *step, paid in steps:
                info = {"skill_rewards": dict(zip(names, paid, strict=True))}
                self._call(episode, slot, (agent, *step, info | endings.get(episode, {})))

    def _ending(self, episode: int) -> dict[str, Any]:
        """What the domain's PettingZoo form adds to the infos of an episode's last step."""
        metrics = {name: each[episode].item() for name, each in self._domain.metrics().items()}
        success = {"is_success": metrics.pop("success")} if "success" in metrics else {}
        return success | {"metrics": metrics}

    def _call(self, episode: int, slot: int, arguments: tuple[Any, ...]) -> None:
        try:
            rewards = {name: float(each) for name, each in self._function(*arguments).items()}
        except (Exception, SystemExit) as error:
            raise self._fault(episode, slot, with_traceback(error)) from None
        for name, reward in rewards.items():
            if not math.isfinite(reward):
                raise self._fault(episode, slot, f"the reward of skill {name!r} is {reward}")
            if name in self._slots:
                self.skill_rewards[episode, slot, self._slots[name]] = reward
            elif self.unlisted is not None:
                self.unlisted[name] = None
            else:
                reason = f"skill {name!r} was not in the first step's; {suggest(name, self._slots)}"
                raise self._fault(episode, slot, reason)

    def _fault(self, episode: int, slot: int, what: str) -> RunError:
        when = f"step {self.times[episode]} after reset(seed={self.seeds[episode]})"
        return RunError(f"{self._name}, agent {self.spec.agents[slot]}, {when}: {what}")
