"""Cooperative co-evolution, straight on actions."""

from typing import TYPE_CHECKING

from numpy.random import Generator

from mahrl.methods.base import Method, Plan
from mahrl.networks.dense import Dense
from mahrl.optimizer import Optimizer
from mahrl.populations.settings import CoevolutionSettings
from mahrl.spec import Spec

if TYPE_CHECKING:
    from mahrl.policies.direct import DirectPolicy


class CCEA(CoevolutionSettings, Method):
    """Co-evolved networks map observations straight to actions."""

    def _actor(self, spec: Spec) -> Dense:
        return self.network(spec, spec.action_size)

    def policy(self, spec: Spec) -> "DirectPolicy":
        from mahrl.policies.direct import DirectPolicy

        return DirectPolicy(spec, self._actor(spec))

    def plan(self) -> Plan:
        recorded = 1 if self.evolution.anchors else 0  # anchors are compared on real observations
        return Plan(self.population * self.evals, self.episodes, recorded, gamma=self.gamma)

    def optimizers(self, spec: Spec, rng: Generator, device: str) -> dict[str, Optimizer]:
        from mahrl.populations.coevolution import Coevolution

        behaviour = self.policy(spec).behaviour
        return {"populations": Coevolution(self, spec, self._actor(spec), behaviour, rng)}

    def memory(self, spec: Spec) -> dict[str, int]:
        return self.population_memory(spec, self._actor(spec))
