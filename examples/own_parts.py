"""One of each part that a config can name. own_parts.yaml uses four of them together."""

from dataclasses import dataclass

import numpy as np

from mahrl.methods.selectors import Selector
from mahrl.networks.base import Network
from mahrl.networks.dense import Dense
from mahrl.networks.settings import Architecture
from mahrl.populations.credit import Credit
from mahrl.populations.formation import Formation
from mahrl.populations.variation import Variation
from mahrl.schema import Amount, Count, Share, key


class Ranked(Selector):
    """Follows the first of `order` that is available. It learns nothing."""

    order: tuple[str, ...] = key(..., "Skills, the most wanted first.")

    def scores(self, view):
        last = len(self.order)
        return np.array([-self.order.index(n) if n in self.order else -last for n in view.options])


@dataclass(frozen=True)
class Shortcut(Network):
    deep: Dense
    direct: Dense
    depth_weight: float

    @property
    def parts(self):
        return self.deep, self.direct

    def __call__(self, parts, inputs, memory, xp):
        deep, direct = parts
        return self.depth_weight * deep(inputs) + direct(inputs), memory


class Residual(Architecture):
    """Hidden layers, with a linear path around them."""

    depth_weight: Amount = key(0.5, "The weight of the hidden layers' outputs.")

    def build(self, inputs, hidden, outputs):
        deep, direct = Dense((inputs, *hidden, outputs)), Dense((inputs, outputs))
        return Shortcut(deep, direct, self.depth_weight)


class Gaussian(Variation):
    """Noise on every weight."""

    scale: Amount = key(0.1, "Its standard deviation.")

    def vary(self, genomes, network, context):
        genomes += self.scale * context.rng.standard_normal(genomes.shape, np.float32)


class Neighbours(Formation):
    """Populations are rings, and a member plays with those near its own place."""

    reach: Count = key(2, "The furthest that one ring is turned.")

    def form(self, roster, rng):
        turns = rng.integers(self.reach + 1, size=(roster.evals, 1, roster.populations))
        teams = (np.arange(roster.members)[:, None] + turns) % roster.members
        return teams.reshape(-1, roster.populations)


class Blend(Credit):
    """Part team return, part difference reward."""

    own: Share = key(0.5, "The difference reward's share.")

    def copies(self, spec):
        return 0

    def assign(self, result):
        difference = -result.counterfactuals[..., 0]
        return self.own * difference + (1 - self.own) * result.returns[:, None]
