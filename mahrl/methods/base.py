"""What a method provides: a policy, optimizers, and a plan for each generation."""

from abc import ABC, abstractmethod

from mahrl.context import Context
from mahrl.domains.base import DomainSettings
from mahrl.networks.map_settings import MapArchitecture
from mahrl.optimizer import Archive, Optimizer
from mahrl.plans import Plan
from mahrl.policies.base import Policy
from mahrl.schema import Part
from mahrl.spec import Spec


class Method(Part, ABC):
    """A method's keys and its wiring.

    Its module stays light, importing kernels and torch inside the functions that need them, so
    that a bad config is refused at once and workers never load torch.
    """

    KIND = "method"

    @abstractmethod
    def policy(self, spec: Spec) -> Policy: ...

    @abstractmethod
    def plan(self, spec: Spec) -> Plan: ...

    def optimizers(self, spec: Spec, context: Context) -> dict[str, Optimizer]:
        return {}

    def world(self, domain: DomainSettings) -> DomainSettings:
        """The domain, with whatever this method adds to it."""
        return domain

    def misfit(self, spec: Spec, trained: Spec, any_numbers: bool = False) -> str | None:
        """`Spec.mismatch`, for its own networks."""
        any_size = any(isinstance(each, MapArchitecture) for _, each in self.walk(""))
        return spec.mismatch(trained, any_numbers, any_size)

    def check_domain(self, domain: DomainSettings) -> None:
        """Raise SettingError if the training world lacks what its `Spec` cannot show."""

    def consult(self, spec: Spec, archive: Archive) -> None:
        """Read the files that its optimizers will `borrow`, so that a study can check them."""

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
        if space.kind != "Box":
            return f"needs bounded Box actions, and {agent} has {space}"
    return unless_bounded(spec)


def unless_bounded(spec: Spec) -> str | None:
    """The same, for one that also makes discrete choices."""
    for agent, space in zip(spec.agents, spec.action_spaces, strict=True):
        if not space.bounded:
            return f"needs bounded actions, and {agent} has an unbounded {space}"
    return None
