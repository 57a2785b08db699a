"""Policies with no parameters."""

from mahrl.core.arrays import Floats, Ints
from mahrl.core.observations import ObservationBatch
from mahrl.policies.acting import act_randomly
from mahrl.policies.base import Policy


class RandomPolicy(Policy):
    def act(self, observed: ObservationBatch, live: Ints) -> Floats:
        act_randomly(self, observed)
        return self.actions


class ScriptedPolicy(Policy):
    def act(self, observed: ObservationBatch, live: Ints) -> Floats:
        self.actions[:] = observed.script()
        return self.actions
