"""A whole method: try noisy copies of one team, and keep the best."""

import numpy as np

from mahrl.groups import Groups
from mahrl.methods.base import Method
from mahrl.networks.settings import NetworkSettings
from mahrl.optimizer import Optimizer
from mahrl.plans import Episodes
from mahrl.policies.actors import Actor
from mahrl.policies.inputs import Inputs
from mahrl.schema import Amount, Count, key


class Climber(Optimizer):
    """Tries copies of one team under noise, and moves to the best."""

    def __init__(self, method, spec, context):
        self.method, self.rng = method, context.rng
        self.team = method.actor(spec).draw(len(spec.agents), context.rng)

    def ask(self):
        noise = self.rng.standard_normal((self.method.tries, *self.team.shape), np.float32)
        noise[0] = 0
        self.tried = self.team + self.method.step * noise
        return {"members": self.tried}

    def tell(self, result):
        self.team = self.tried[result.returns.reshape(len(self.tried), -1).mean(axis=1).argmax()]

    def champion(self):
        return {"members": self.team[None].copy()}

    def learned(self):
        return {"team": self.team}

    def set_learned(self, learned):
        self.team = learned["team"]


class HillClimbing(NetworkSettings, Method):
    """Its keys; then a policy, a plan for each generation, and an optimizer."""

    tries: Count = key(30, "Teams in a generation.")
    episodes: Count = key(10, "Episodes for each.")
    step: Amount = key(0.1, "The standard deviation of the noise.")

    def actor(self, spec):
        return self.build(spec.observation_size, spec.continuous + spec.options)

    def policy(self, spec):
        return Actor(spec, self.actor(spec), Groups(spec.agents), Inputs(spec.observation_size))

    def plan(self, spec):
        return Episodes(self.tries, self.episodes)

    def optimizers(self, spec, context):
        return {"climber": Climber(self, spec, context)}
