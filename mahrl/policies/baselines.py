"""Policies with no parameters."""

from mahrl.arrays import Floats, Ints
from mahrl.policies.acting import act_randomly
from mahrl.policies.base import Policy
from mahrl.scene import Scene


class RandomPolicy(Policy):
    def act(self, scene: Scene, live: Ints) -> Floats:
        act_randomly(self, scene)
        return self.actions


class ScriptedPolicy(Policy):
    def act(self, scene: Scene, live: Ints) -> Floats:
        self.actions[:] = scene.script()
        return self.actions
