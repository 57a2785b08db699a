"""Stand-ins for a domain and its settings. All that they do not define is the domain's own."""

from typing import Any, Self

import numpy as np

from mahrl.core.arrays import Flags, Ints, Seeds
from mahrl.core.findings import Findings
from mahrl.core.spec import Spec
from mahrl.domains.base import Domain, DomainSettings


class SettingsProxy:
    def __init__(self, domain: DomainSettings, *arguments: Any) -> None:
        self._domain, self._arguments = domain, arguments

    def __getattr__(self, name: str) -> Any:
        return getattr(self._domain, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._domain, *self._arguments)

    def given(self, findings: Findings) -> Self:
        return type(self)(self._domain.given(findings), *self._arguments)

    def drawing(self) -> Self:
        return type(self)(self._domain.drawing(), *self._arguments)


class DomainProxy:
    """It has skills of its own, which are all available and earn nothing until it says so."""

    def __init__(self, domain: Domain, spec: Spec) -> None:
        self._domain, self.spec = domain, spec

    def __getattr__(self, name: str) -> Any:
        return getattr(self._domain, name)

    def prepare(self, recorded: Flags, most_steps: int | None = None) -> None:
        self._domain.prepare(recorded, most_steps)
        shape = (*self._domain.active.shape, len(self.spec.skills))
        self.skill_rewards = np.zeros(shape, np.float32)
        self.skill_mask = np.zeros((*shape[:2], shape[2] * (not self.spec.has_readings)), "f4")

    def start(self, episodes: Ints, seeds: Seeds, options: dict[str, Any] | None = None) -> None:
        self._domain.start(episodes, seeds, options)

    def reset(self, seeds: Seeds, recorded: Flags, options: dict[str, Any] | None = None) -> None:
        self.prepare(recorded)
        self.start(np.arange(len(seeds)), seeds, options)
