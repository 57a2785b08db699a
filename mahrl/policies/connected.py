"""An upper policy sets goals, and a lower one acts to reach them."""

from typing import cast

import numpy as np

from mahrl.core.arrays import Floats, Ints
from mahrl.core.observations import ObservationBatch
from mahrl.core.spec import Spec
from mahrl.groups import Groups
from mahrl.jobs import Job
from mahrl.networks.base import Values
from mahrl.networks.routed import Running
from mahrl.policies import acting
from mahrl.policies.actors import Actor
from mahrl.policies.base import Policy
from mahrl.policies.connected_settings import Connected

FARTHEST = 2.0  # what remains of a goal is shown as at most so many reaches


def remaining(goals: Values, position: Values) -> Values:
    return cast(Values, (goals - position).clip(-FARTHEST, FARTHEST))


class ConnectedPolicy(Policy):
    """The upper policy's actions are goals. Its further parameter is "lower" [1, groups, size].

    Its memory holds where each agent is heading, then whether it has a goal.
    """

    def __init__(self, spec: Spec, upper: Actor, settings: Connected) -> None:
        super().__init__(spec)
        self.upper, self.settings, goals = upper, settings, upper.spec.continuous
        self._own_goals = settings.own_goals(spec)
        self.lower = settings.build(upper.inputs.size + goals, spec.continuous)
        self.memory_size, self.is_stochastic = goals + 1, upper.is_stochastic

    def start(self, job: Job) -> None:
        super().start(job)
        self.upper.start(job)
        self.upper.seeds, self._warming_up = self.seeds, "warmup" in job.parameters
        self._scaler = job.parameters["scaler"][0] if "scaler" in job.parameters else None
        owners = len(self.seeds), self.upper.groups.of_agent
        self._running = Running(self.lower, job.parameters["lower"], *owners, squash=True)

    def act(self, observed: ObservationBatch, live: Ints) -> Floats:
        if self._warming_up:
            acting.act_randomly(self, observed)
            return self.actions
        position = self.settings.position(observed.observations, self._scaler)
        goals = self.memory[..., :-1]
        due = (observed.times % self.settings.hold == 0)[:, None] | (self.memory[..., -1] == 0)
        if due[live].any():
            change = self.upper.act(observed, live) * self._own_goals
            np.copyto(goals, position + change, where=due[..., None])
        self.memory[..., -1] = observed.active
        inputs = np.concatenate([self.upper.seen(observed), remaining(goals, position)], axis=2)
        self._running(inputs, self.memory[..., :0], live, self.actions)
        self.clear_padding()
        return self.actions

    def owners(self) -> dict[str, tuple[int, Groups]]:
        return self.upper.owners() | {"lower": (1, self.upper.groups)}
