"""The keys of a domain that is someone else's environment."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, cast

from pydantic import ConfigDict, Field

from mahrl.core.findings import Findings, Isolated
from mahrl.core.spec import Spec
from mahrl.domains.base import Domain, DomainSettings
from mahrl.domains.sides import Sides, side_of_each
from mahrl.schema import Count, key

if TYPE_CHECKING:
    from pettingzoo import ParallelEnv

    from mahrl.domains.external.probe import Probed

ENVS_IN_A_BATCH, EPISODES_IN_A_VECTOR_ENV = 16, 1024


class SkillSources(NamedTuple):
    infos: bool = False
    function: str | None = None


class ExternalSettings(DomainSettings):
    """Any PettingZoo, Gymnasium or VMAS environment. Other keys go to its factory."""

    model_config = ConfigDict(extra="allow")

    WANTS_WORKERS = True

    max_episode_steps: Count | None = key(None, "Truncate episodes after this many steps.")
    wrappers: tuple[str | dict[str, Any], ...] = key(
        (),
        "Applied in order to the env. Each is a name in `gymnasium.wrappers`, `my.module:Name` or "
        "`my_file.py:Name`; or a mapping with that `id` and the wrapper's keys.",
    )
    observe: Annotated[tuple[str, ...], Field(min_length=1)] | None = key(
        None, "The parts of a Dict observation that agents see; null is all but text."
    )
    sides: Sides | None = key(
        None,
        "Agents whose rewards conflict: `{hunters: [adversary], prey: [agent_0]}` gives each side "
        "its types or agents, and `one` says that all cooperate. Null infers them.",
    )
    isolate: tuple[Isolated, ...] | None = key(
        None,
        "What each copy of the env gets of its own: the global generators of `numpy`, `random`, "
        "`numba` and `torch`, and with `episodes`, a new env for each. Null finds out.",
    )
    kwargs: dict[str, Any] = key(
        {}, "Keys for the factory that go to it unread, even ones with the names above."
    )

    _skill_sources: SkillSources = SkillSources()
    _findings: Findings = Findings()

    def open(self, envs: int = 1) -> ParallelEnv:
        from mahrl.domains.external.opening import open_env

        return open_env(self, envs)

    def open_isolated(self) -> ParallelEnv:
        """A copy that can be played beside others."""
        from mahrl.domains.external.isolation import Isolation

        isolate = self._findings.isolate if self.isolate is None else self.isolate
        return Isolation(self.open, isolate) if isolate else self.open()

    @cached_property
    def probed(self) -> Probed:
        from mahrl.domains.external.probe import probe

        return probe(self, self._skill_sources)

    @cached_property
    def _spec(self) -> Spec:
        sides = side_of_each(self.sides or self._findings.sides, self.probed.spec)
        masks = self._findings.has_masks_in_infos
        return replace(self.probed.spec, sides=sides, has_masks_in_infos=masks)

    def spec(self) -> Spec:
        return self._spec

    def given(self, findings: Findings) -> ExternalSettings:
        copy = self.model_copy()
        copy._findings = findings
        vars(copy).pop("_spec", None)
        return copy

    def build(self) -> Domain:
        from mahrl.domains.external.adapter import Adapter
        from mahrl.domains.external.batch_adapter import BatchAdapter
        from mahrl.domains.skill_function import SkillFunction

        spec, function = self.spec(), self._skill_sources.function
        if not self.probed.steps_batches:
            return Adapter(self, spec, self._skill_sources)
        batches = BatchAdapter(self, replace(spec, skills=()))
        return cast(Domain, SkillFunction(batches, spec, function)) if function else batches

    def drawing(self) -> ExternalSettings:
        asked = {} if self.probed.draws_unasked else {"render_mode": "rgb_array"}
        return self.model_copy(update=asked)

    def batch_episodes(self, spec: Spec) -> int:
        return EPISODES_IN_A_VECTOR_ENV if self.probed.steps_batches else ENVS_IN_A_BATCH

    def with_skills(self, rewards: str | None, given: bool = True) -> ExternalSettings:
        """With those of the function `rewards`, and those `given` in the env's infos."""
        copy = ExternalSettings(**self.given_keys())
        copy._skill_sources, copy._findings = SkillSources(given, rewards), self._findings
        return copy
