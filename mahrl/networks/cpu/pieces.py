"""The stacked kernel over a batch of any size: in pieces that fit the cache, on all cores.

The cut depends on the batch alone, and pieces are joined in order, so threads change no result.
"""

import functools
import os
import threading
from concurrent.futures import Future

import numpy as np

from mahrl.core.arrays import Floats, Ints
from mahrl.networks.cpu.intrinsics import LANES
from mahrl.networks.cpu.kernels import BOARD_SIZE, FOR_INPUTS, FOR_WEIGHTS, FORWARD, stacked
from mahrl.networks.dense import Dense
from mahrl.system.machine import cores
from mahrl.system.threads import pool

PIECE_ROWS = 256
WORK_FOR_A_THREAD = 10**6  # multiply-adds

_NOTHING = np.zeros((1, 0, 0), np.float32)


def forward(network: Dense, weights: Floats, inputs: Floats) -> tuple[Floats, Floats]:
    """Outputs [networks, rows, *], and the traces that `backward` needs.

    weights [networks, size]; inputs [stacks, rows, *]. Network n reads stack n % stacks.
    """
    rows = inputs.shape[1]
    pieces = -(-rows // PIECE_ROWS) or 1
    traced = -(-rows // pieces) * network.activations + 2 * LANES
    traces = np.empty((len(weights), pieces, traced), np.float32)
    outputs = np.empty((len(weights), rows, network.outputs), np.float32)
    _run(FORWARD, network, weights, inputs, (outputs, traces, _NOTHING))
    return outputs, traces


def backward(
    network: Dense, weights: Floats, traces: Floats, slopes: Floats, wanted: tuple[bool, bool]
) -> tuple[Floats, Floats]:
    """The gradients for the weights and for inputs [networks, rows, *]: if `wanted`, else empty."""
    on_weights = np.empty((traces.shape[1], len(weights), network.size * wanted[0]), np.float32)
    on_inputs = np.empty((*slopes.shape[:2], network.inputs * wanted[1]), np.float32)
    asked = FOR_WEIGHTS * wanted[0] + FOR_INPUTS * wanted[1]
    _run(asked, network, weights, slopes, (on_inputs, traces, on_weights))
    return on_weights[0], on_inputs


def _run(
    wanted: int,
    network: Dense,
    weights: Floats,
    given: Floats,
    outputs: tuple[Floats, Floats, Floats],
) -> None:
    halved, traces = network.halved or None, outputs[1]  # None leaves bfloat16 uncompiled
    arrays = network.width_array, np.ascontiguousarray(weights), np.ascontiguousarray(given)
    useful = min(weights.size * given.shape[1] // WORK_FOR_A_THREAD, len(traces) * traces.shape[1])
    crew = _crew(halved, threading.get_ident())
    stacked(
        crew.woken(useful - 1) if useful > 1 else crew.private, wanted, *arrays, *outputs, halved
    )


class _Crew:
    """Helpers watch the board from compiled code, since waking a thread takes longer than a task.

    The caller never waits for one that has not begun, so busy cores cost nothing.
    """

    def __init__(self, halved: bool | None) -> None:
        self.board: Ints = np.zeros(BOARD_SIZE, np.int64)
        self.private = self.board.copy()
        none, widths = _NOTHING[:0], np.zeros(0, np.int64)
        self._nothing = widths, _NOTHING[0], none, none, none, _NOTHING, halved
        self._helpers: list[Future[None] | None] = [None] * (cores() - 1)

    def woken(self, count: int) -> Ints:
        for i, helper in enumerate(self._helpers[:count]):
            if helper is None or helper.done():
                self._helpers[i] = pool().submit(stacked, self.board, FORWARD, *self._nothing)
        return self.board


@functools.lru_cache(16)
def _crew(halved: bool | None, thread: int) -> _Crew:
    return _Crew(halved)


os.register_at_fork(after_in_child=_crew.cache_clear)
