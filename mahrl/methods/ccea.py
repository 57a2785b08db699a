"""Cooperative co-evolution, straight on actions."""

import numpy as np

from mahrl.arrays import Floats
from mahrl.context import Context
from mahrl.groups import Groups
from mahrl.jobs import Table
from mahrl.learners.scaling import ObservationScaler
from mahrl.methods.base import Method
from mahrl.networks.dense import Dense
from mahrl.optimizer import Optimizer
from mahrl.plans import Episodes, Plan
from mahrl.policies.base import Policy
from mahrl.policies.inputs import InputSettings
from mahrl.populations.settings import CoevolutionSettings
from mahrl.spec import Spec


class CCEA(InputSettings, CoevolutionSettings, Method):
    """Co-evolved networks map observations straight to actions."""

    def _actor(self, spec: Spec) -> Dense:
        return self.network(self.inputs(spec).size, spec.continuous + spec.options)

    def policy(self, spec: Spec) -> Policy:
        from mahrl.policies.actors import Actor

        return Actor(spec, self._actor(spec), Groups(spec.agents), self.inputs(spec))

    def plan(self) -> Plan:
        needs_observations = bool(self.evolution.anchors or self.normalise_observations)
        return Episodes(self.population * self.evals, self.episodes, needs_observations, self.gamma)

    def optimizers(self, spec: Spec, context: Context) -> dict[str, Optimizer]:
        from mahrl.networks.routed import Routed
        from mahrl.populations.coevolution import Coevolution

        scaler, actor = (
            ObservationScaler(Groups(spec.kinds), spec.observation_size),
            self._actor(spec),
        )

        def behaviour(genomes: Floats, transitions: Table, agent: int) -> Floats:
            scales = (
                scaler.champion()["scaler"][0, :, agent] if self.normalise_observations else None
            )
            seen, times = (
                transitions["observations"][:, agent],
                transitions["next_times"][:, None] - 1,
            )
            return np.tanh(Routed.cross(actor, genomes, self.inputs(spec)(seen, times, scales)))

        populations = Coevolution(self, spec, actor, behaviour, context)
        return {"populations": populations} | (
            {"scaler": scaler} if self.normalise_observations else {}
        )

    def footprint(self, spec: Spec) -> dict[str, int]:
        return self.population_memory(spec, self._actor(spec))
