"""What a method provides: a policy, optimizers, and a plan for each generation."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Self

from mahrl import registry
from mahrl.core.arrays import Parameters
from mahrl.core.context import Context
from mahrl.core.spec import Spec
from mahrl.domains.base import DomainSettings
from mahrl.networks.map_settings import MapArchitecture
from mahrl.optimizer import Archive, Optimizer
from mahrl.plans import Plan
from mahrl.policies.base import Policy
from mahrl.schema import Part

_NEEDS = {
    "a gradient learner for each agent's own rewards": "curiosity distance_reward demonstrations",
    "a gradient learner for each agent": "agents bounds warmup critic_pretraining",
    "one team's stream of steps": "forward_model",
    "a replay and a critic of actions": "connected",
    "an on-policy actor-critic to teach": "teacher transfer advice shaping demo_actors",
    "an on-policy actor-critic": "self_imitation refresh",
}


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

    def suited_to(self, domain: DomainSettings, spec: Spec, frames: int | None) -> Self:
        """With the defaults that follow from the domain and the budget. A run stores the result."""
        return self

    def world(self, domain: DomainSettings) -> DomainSettings:
        """The domain, with whatever this method adds to it."""
        return domain

    def misfit(self, spec: Spec, trained: Spec, any_numbers: bool = False) -> str | None:
        """`Spec.mismatch`, for its own networks."""
        any_size = any(isinstance(each, MapArchitecture) for _, each in self.walk(""))
        has_ids = getattr(self, "agent_id", False)
        if "skills" not in type(self).model_fields:
            spec, trained = replace(spec, skills=()), replace(trained, skills=())
        return spec.mismatch(trained, any_numbers and not has_ids, any_size)

    def variants(self, spec: Spec) -> dict[str, Parameters]:
        """Further parameters under which its team is also tested, by the name of their scores."""
        return {}

    def divided(self, spec: Spec) -> list[tuple[Method, Spec]]:
        """The keys of each set of agents that has its own, and the domain as they meet it."""
        return [(self, spec)]

    @classmethod
    def lacking(cls, name: str) -> str | None:
        needs = next((text for text, names in _NEEDS.items() if name in names.split()), None)
        if needs is None:
            return None
        methods = [
            m
            for m in registry.CATALOGUE["method"]
            if name in registry.find("method", m).model_fields
        ]
        return f"needs {needs}, which this method lacks; it is a key of {', '.join(methods)}"

    def check_domain(self, domain: DomainSettings) -> None:
        """Raise SettingError if the training world lacks what its `Spec` cannot show."""

    def consult(self, spec: Spec, archive: Archive) -> None:
        """Read the files that its optimizers will load, so that a study can check them."""

    @classmethod
    def objection(cls, spec: Spec) -> str | None:
        """Why it cannot train on a domain, if it cannot; a clause that follows its name."""
        return None

    def footprint(self, spec: Spec) -> dict[str, int]:
        """About how many bytes its parts need, under the keys that set each part's size."""
        return {}


def unless_discrete(spec: Spec) -> str | None:
    """The objection of a method that learns a value for each option."""
    for agent, space in zip(spec.agents, spec.action_spaces, strict=True):
        if space.kind == "Box":
            return f"needs discrete actions, and {agent} has {space}"
    return None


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
