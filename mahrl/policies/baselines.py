"""Policies with no parameters."""

from mahrl import noise
from mahrl.arrays import Floats, Ints
from mahrl.policies.base import Policy, Scene


class RandomPolicy(Policy):
    def act(self, scene: Scene, live: Ints, time: int) -> Floats:
        values = noise.uniform(self.seeds, time, self.actions[0].size)
        self.actions[:] = 2 * values.reshape(self.actions.shape) - 1
        return self.actions


class ScriptedPolicy(Policy):
    def act(self, scene: Scene, live: Ints, time: int) -> Floats:
        self.actions[:] = scene.script()
        return self.actions
