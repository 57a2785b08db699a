"""Many networks of one shape, and which of them each agent uses."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mahrl.core.arrays import Floats, Ints
from mahrl.errors import RunError
from mahrl.networks.base import Network
from mahrl.networks.convolution import Convolution
from mahrl.networks.cpu.intrinsics import LANES
from mahrl.networks.cpu.kernels import convolve_routed, forward_routed
from mahrl.networks.dense import Dense
from mahrl.networks.pointer import Pointer
from mahrl.system.compiled import kernel

# Sizes that outgrow the first cache, but take less time to copy than a short job would save.
WORTH_ALIGNING = range(2**14, 2**18)


class Routed:
    """weights [networks, size]; routes [episodes, agents], a network each or -1 for none.

    first_input [networks] is where each starts reading an observation.
    """

    def __init__(
        self, network: Dense, weights: Floats, routes: Ints, first_input: Ints, *, squash: bool
    ) -> None:
        # The kernel checks no bounds, and weights can come from a file.
        if weights.shape != (len(first_input), network.size):
            raise RunError(f"weights of shape {weights.shape} do not fit {network}")
        self.routes = routes
        widths, weights = network.width_array, np.ascontiguousarray(weights, np.float32)
        if network.size in WORTH_ALIGNING and routes.size >= 4 * len(weights):
            weights = _aligned(weights)
        self._fixed: tuple[Any, ...]
        self._kernel: Callable[..., None]
        if isinstance(network, Convolution):
            floor = 0.0 if network.rectified else -np.inf
            self._kernel = convolve_routed
            self._fixed = (weights, network.lines, network.patches, floor, routes)
        else:
            self._kernel = forward_routed
            self._fixed = (weights, widths, network.layer_norm, squash, first_input, routes)

    @classmethod
    def by_agent(
        cls, network: Dense, members: Floats, episodes: int, groups: Ints, squash: bool = False
    ) -> Routed:
        """For `members` [teams, groups, size], where each team plays `episodes` episodes.

        `groups` [agents] says which member of its team each agent uses.
        """
        teams, count, size = members.shape
        if groups.max() >= count:
            raise RunError(f"there are weights for {count} networks, and {groups.max() + 1} act")
        routes = (np.arange(teams)[:, None] * count + groups).repeat(episodes, axis=0)
        first_input = np.zeros(teams * count, np.int64)
        return cls(network, members.reshape(-1, size), routes, first_input, squash=squash)

    def forward(self, observations: Floats, live: Ints, outputs: Floats) -> None:
        """Fill the `live` rows of `outputs` from `observations`, both [episodes, agents, *]."""
        self._kernel(*self._fixed, observations, live, outputs)


class Running:
    """Each agent's network, of any kind, over the episodes of a job. See `Routed.by_agent`."""

    def __init__(
        self, network: Network, members: Floats, episodes: int, groups: Ints, squash: bool = False
    ) -> None:
        self._pointer = network if isinstance(network, Pointer) else None
        network = self._pointer.inner if self._pointer else network
        self._network, self._squash, self._plain = network, squash, isinstance(network, Dense)
        owned, squash = network.split(members), squash and self._plain
        self._parts = [
            (form, Routed.by_agent(form, owned[number], episodes, groups, squash))
            for form, number in network.forms
        ]

    def __call__(self, inputs: Floats, memory: Floats, live: Ints, outputs: Floats) -> Floats:
        """Fill the `live` rows of `outputs`; return the next memory: all [episodes, agents, *]"""
        if not (pointer := self._pointer):
            return self._run(inputs, memory, live, outputs)
        given = np.zeros((*outputs.shape[:2], self._network.outputs), np.float32)
        memory = self._run(inputs[..., : pointer.context], memory, live, given)
        _point(given, np.array(pointer.priors, np.float32), inputs, pointer.context, live, outputs)
        return memory

    def _run(self, inputs: Floats, memory: Floats, live: Ints, outputs: Floats) -> Floats:
        if self._plain:
            part, routed = self._parts[0]
            _apply(part, routed, live, inputs, outputs)
            return memory
        parts = [partial(_apply, *each, live) for each in self._parts]
        given, memory = self._network(parts, inputs, memory, np)
        if np.shape(given) != outputs.shape:
            name = type(self._network).__name__
            raise RunError(f"{name} gave outputs of shape {np.shape(given)}, not {outputs.shape}")
        outputs[:] = np.tanh(given) if self._squash else given
        return memory


@kernel
def _point(
    given: Floats, priors: Floats, inputs: Floats, first: int, live: Ints, scores: Floats
) -> None:
    """The end of `Pointer.__call__`, which numpy takes longer over than the network itself."""
    u, count = np.uint64, scores.shape[2]
    for e in live:
        for agent in range(scores.shape[1]):
            for k in range(count):
                scores[e, agent, k] = given[e, agent, k]
            for i, prior in enumerate(priors):
                weight = given[e, agent, count + i] + prior
                for k in range(count):
                    scores[e, agent, k] += weight * inputs[e, agent, u(first + i * count + k)]


def _aligned(weights: Floats) -> Floats:
    """A copy whose rows start on cache lines. A load across two lines costs twice as much."""
    networks, size = weights.shape
    room = np.empty((networks * (size + LANES) + LANES), np.float32)
    start, width = -room.ctypes.data // 4 % LANES, -(-size // LANES) * LANES
    rows = room[start : start + networks * width].reshape(networks, width)
    rows[:, :size] = weights
    return rows


def _apply(
    part: Dense, routed: Routed, live: Ints, inputs: Floats, outputs: Floats | None = None
) -> Floats:
    part.check_inputs(inputs.shape, routed.routes.shape)
    if outputs is None:
        outputs = np.zeros((*routed.routes.shape, part.outputs), np.float32)
    routed.forward(np.ascontiguousarray(inputs, np.float32), live, outputs)
    return outputs


def cross(network: Network, weights: Floats, inputs: Floats) -> Floats:
    """[networks, rows, outputs] Every network's outputs for every row, each from a blank memory."""
    rows = np.tile(inputs, (len(weights), 1))[:, None]
    memory, outputs = (
        np.zeros((len(rows), 1, width), np.float32)
        for width in (network.memory_size, network.outputs)
    )
    running = Running(network, weights[:, None], len(inputs), np.zeros(1, np.int64))
    running(rows, memory, np.arange(len(rows)), outputs)
    return outputs.reshape(len(weights), len(inputs), -1)
