"""The wiring shared by the methods that train each agent by gradients."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any

from mahrl.context import Context
from mahrl.domains.base import DomainSettings
from mahrl.learners.scaling import ObservationScaler
from mahrl.learners.settings import AgentLearnerSettings, learner_bytes
from mahrl.methods.base import Method
from mahrl.optimizer import Optimizer
from mahrl.plans import Plan, Segments
from mahrl.spec import Spec

if TYPE_CHECKING:
    from mahrl.learners.agents import AgentLearners


class GradientMethod(AgentLearnerSettings, Method):
    """A team of one candidate, which plays on through its episodes a segment at a time."""

    @abstractmethod
    def learners(
        self, spec: Spec, scaler: ObservationScaler | None, context: Context
    ) -> "AgentLearners": ...

    def world(self, domain: DomainSettings) -> DomainSettings:
        return self.paying(domain)

    def plan(self, spec: Spec) -> Plan:
        return Segments(self.envs, self.steps, with_states=self.central == "state")

    def optimizers(self, spec: Spec, context: Context) -> dict[str, Optimizer]:
        learners = self.learners(spec, scaler := self.scaler(spec), context)
        parts = {"learners": learners} | self.aids(learners)
        if self.curiosity:
            from mahrl.learners.curiosity import Curious

            parts["curiosity"] = Curious(learners, self, self.curiosity)
        return parts | ({"scaler": scaler} if scaler else {})

    def footprint(self, spec: Spec) -> dict[str, int]:
        networks, rows = self.curiosity_networks(spec), self.envs * self.steps
        return {
            "method.curiosity": sum(
                learner_bytes(each, len(spec.agents), rows) for each in networks
            )
        }

    def aids(self, learners: Any) -> dict[str, Optimizer]:
        return {}
