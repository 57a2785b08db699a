"""Many networks of one shape, and which of them each agent uses."""

import numpy as np

from mahrl.arrays import Floats, Ints
from mahrl.networks.dense import Dense
from mahrl.networks.kernels import forward_routed


class Routed:
    """weights [networks, size]; routes [episodes, agents], a network each or -1 for none.

    first_input [networks] is where each starts reading an observation.
    """

    def __init__(
        self, network: Dense, weights: Floats, routes: Ints, first_input: Ints, *, squash: bool
    ) -> None:
        # The kernel checks no bounds, and weights can come from a file.
        if weights.shape != (len(first_input), network.size):
            raise ValueError(f"weights of shape {weights.shape} do not fit {network}")
        self.routes = routes
        widths, weights = network.width_array, np.ascontiguousarray(weights, np.float32)
        self._fixed = (weights, widths, network.layer_norm, squash, first_input, routes)

    @classmethod
    def by_agent(
        cls, network: Dense, members: Floats, episodes: int, groups: Ints, squash: bool = False
    ) -> "Routed":
        """For `members` [teams, groups, size], where each team plays `episodes` episodes.

        `groups` [agents] says which member of its team each agent uses.
        """
        teams, count, size = members.shape
        routes = (np.arange(teams)[:, None] * count + groups).repeat(episodes, axis=0)
        first_input = np.zeros(teams * count, np.int64)
        return cls(network, members.reshape(-1, size), routes, first_input, squash=squash)

    @classmethod
    def cross(cls, network: Dense, weights: Floats, inputs: Floats) -> Floats:
        """[networks, rows, outputs] Every network's outputs for every row of `inputs`."""
        rows = np.tile(inputs, (len(weights), 1))[:, None]
        outputs = np.empty((len(rows), 1, network.widths[-1]), np.float32)
        routed = cls.by_agent(network, weights[:, None], len(inputs), np.zeros(1, np.int64))
        routed.forward(rows, np.arange(len(rows)), outputs)
        return outputs.reshape(len(weights), len(inputs), -1)

    def forward(self, observations: Floats, live: Ints, outputs: Floats) -> None:
        """Fill the `live` rows of `outputs` from `observations`, both [episodes, agents, *]."""
        forward_routed(*self._fixed, observations, live, outputs)
