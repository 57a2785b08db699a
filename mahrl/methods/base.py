"""What a method provides: a policy, optimizers, and a plan for each generation."""

from abc import ABC, abstractmethod

from mahrl.context import Context
from mahrl.domains.base import DomainSettings
from mahrl.optimizer import Optimizer
from mahrl.plans import Plan
from mahrl.policies.base import Policy
from mahrl.schema import Settings, key
from mahrl.spec import Spec


class Method(Settings, ABC):
    """A method's keys and its wiring.

    Its module stays light, importing kernels and torch inside the functions that need them, so
    that a bad config is refused at once and workers never load torch.
    """

    id: str = key(..., "The method's name.")

    @abstractmethod
    def policy(self, spec: Spec) -> Policy: ...

    @abstractmethod
    def plan(self) -> Plan: ...

    def optimizers(self, spec: Spec, context: Context) -> dict[str, Optimizer]:
        return {}

    def world(self, domain: DomainSettings) -> DomainSettings:
        """The domain, with whatever this method adds to it."""
        return domain

    @classmethod
    def objection(cls, spec: Spec) -> str | None:
        """Why it cannot train on a domain, if it cannot; a clause that follows its name."""
        return None

    def footprint(self, spec: Spec) -> dict[str, int]:
        """About how many bytes its parts need, under the keys that set each part's size."""
        return {}


def unless_bounded_box(spec: Spec) -> str | None:
    """The objection of a method whose actions come out of tanh."""
    for agent, space in zip(spec.agents, spec.action_spaces, strict=True):
        if space.kind != "Box" or not space.bounded:
            kind = "an unbounded " if space.kind == "Box" else ""
            return f"needs bounded Box actions, and {agent} has {kind}{space}"
    return None
