"""Cooperative co-evolution, straight on actions."""

from typing import TYPE_CHECKING

import numpy as np

from mahrl.core.arrays import Floats
from mahrl.core.context import Context
from mahrl.core.spec import Spec
from mahrl.jobs import Table
from mahrl.methods.base import Method
from mahrl.networks.map_settings import refuse_drop_path
from mahrl.optimizer import Optimizer
from mahrl.plans import Episodes
from mahrl.policies.base import Policy
from mahrl.policies.inputs import InputSettings
from mahrl.policies.scaling import ObservationScaler
from mahrl.populations.settings import CoevolutionSettings

if TYPE_CHECKING:
    from mahrl.populations.coevolution import Migration


class CCEA(InputSettings, CoevolutionSettings, Method):
    """Co-evolved networks map observations straight to actions."""

    def check_fit(self, spec: Spec) -> None:
        super().check_fit(spec)
        refuse_drop_path(self.network, self.id)

    def policy(self, spec: Spec) -> Policy:
        from mahrl.policies.actors import Actor

        return Actor(spec, self.actor(spec), self.groups(spec), self.inputs(spec))

    def plan(self, spec: Spec) -> Episodes:
        return self.trials(spec, recorded=self.normalises(spec))

    def migration(
        self, spec: Spec, scaler: ObservationScaler | None, context: Context
    ) -> Migration | None:
        """A learner whose networks join the populations."""
        return None

    def optimizers(self, spec: Spec, context: Context) -> dict[str, Optimizer]:
        from mahrl.networks.routed import cross
        from mahrl.populations.coevolution import Coevolution

        actor, scaler = self.actor(spec), self.observation_scaler(spec, self.groups(spec))

        def behaviour(genomes: Floats, transitions: Table, agent: int) -> Floats:
            scales = scaler.scales[:, agent] if scaler else None
            seen, times = transitions["observations"][:, agent], transitions["next_times"] - 1
            inputs = self.inputs(spec)(seen, times[:, None], scales, np.array([agent]))
            return np.tanh(cross(actor, genomes, inputs))

        migration = self.migration(spec, scaler, context)
        blind = int(self.normalises(spec))  # the first generation only gathers statistics
        evolution = Coevolution(
            self, spec, actor, behaviour, context, migration, trial_generations=blind
        )
        parts = {"learners": migration and migration.learner, "populations": evolution}
        return {k: v for k, v in (parts | evolution.helpers | {"scaler": scaler}).items() if v}

    def footprint(self, spec: Spec) -> dict[str, int]:
        return self.population_memory(spec, self.actor(spec))
