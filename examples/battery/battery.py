"""The rover with a battery: moving drains it, resting charges it, and an empty one stops the agent.

Motion, sensing and completion are the rover's own compiled kernels.
"""

from dataclasses import replace

import numpy as np

from mahrl.domains.rover.settings import RoverSettings
from mahrl.domains.rover.world import Rover
from mahrl.schema import Share, key


class BatteryRover(Rover):
    def prepare(self, recorded, most_steps=None):
        super().prepare(recorded)
        self.charge = np.ones(self.rewards.shape, np.float32)  # [episodes, agents]

    def start(self, episodes, seeds, options=None):
        super().start(episodes, seeds, options)
        self.observations[episodes, :, -1] = self.charge[episodes] = 1

    def step(self, actions):
        effort = np.minimum(np.maximum(abs(actions[..., 0]), abs(actions[..., 1])), 1)
        can_move = self.charge >= self.settings.drain * effort
        super().step(actions * can_move[..., None])
        effort *= can_move
        self.charge += self.settings.recharge * (1 - effort) - self.settings.drain * effort
        self.observations[..., -1] = np.minimum(self.charge, 1, out=self.charge)


class Battery(RoverSettings):
    """All the rover's keys, and two more."""

    drain: Share = key(0.05, "The charge that a step at full speed takes.")
    recharge: Share = key(0.05, "The charge that a step at rest gives back.")

    def spec(self):
        spec = super().spec()
        with_charge = replace(spec.observation_spaces[0], shape=(spec.observation_size + 1,))
        return replace(spec, observation_spaces=(with_charge,) * len(spec.agents))

    def build(self):
        return BatteryRover(self)
