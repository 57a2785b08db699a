"""The keys of a domain that is someone else's environment."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pydantic import ConfigDict

from mahrl.core.findings import Findings, Isolated
from mahrl.core.spec import Spec
from mahrl.domains.base import Domain, DomainSettings
from mahrl.domains.sides import Sides, side_of_each
from mahrl.schema import Count, key

if TYPE_CHECKING:
    from pettingzoo import ParallelEnv

ENVS_IN_A_BATCH = 16


class ExternalSettings(DomainSettings):
    """Any PettingZoo or Gymnasium environment. Other keys go to its factory."""

    model_config = ConfigDict(extra="allow")

    WANTS_WORKERS = True

    max_episode_steps: Count | None = key(None, "Truncate episodes after this many steps.")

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

    _wants_skills: bool = False
    _skill_function: str | None = None
    _findings: Findings = Findings()

    def open(self) -> "ParallelEnv":
        from mahrl.domains.external.opening import open_env

        return open_env(self.id, self.model_extra or {}, self.kwargs, self.max_episode_steps)

    def open_isolated(self) -> "ParallelEnv":
        """A copy that can be played beside others."""
        from mahrl.domains.external.isolation import Isolation

        isolate = self._findings.isolate if self.isolate is None else self.isolate
        return Isolation(self.open, isolate) if isolate else self.open()

    @cached_property
    def _probed(self) -> Spec:
        from mahrl.domains.external.probe import probe

        return probe(self, self._wants_skills, self._skill_function)

    @cached_property
    def _spec(self) -> Spec:
        sides = side_of_each(self.sides or self._findings.sides, self._probed)
        masks = self._findings.has_masks_in_infos
        return replace(self._probed, sides=sides, has_masks_in_infos=masks)

    def spec(self) -> Spec:
        return self._spec

    def given(self, findings: Findings) -> "ExternalSettings":
        copy = self.model_copy()
        copy._findings = findings
        vars(copy).pop("_spec", None)
        return copy

    def build(self) -> Domain:
        from mahrl.domains.external.adapter import Adapter

        return Adapter(self, self.spec(), self._skill_function)

    def drawing(self) -> "ExternalSettings":
        return self.model_copy(update={"render_mode": "rgb_array"})

    def batch_episodes(self, spec: Spec) -> int:
        return ENVS_IN_A_BATCH

    def with_skills(self, rewards: str | None) -> "ExternalSettings":
        copy = ExternalSettings(**{name: getattr(self, name) for name in self.model_fields_set})
        copy._wants_skills, copy._skill_function, copy._findings = True, rewards, self._findings
        return copy
