"""The stacked kernel over a batch of any size: in pieces that fit the cache, on all cores.

The cut depends on the batch alone, and pieces are joined in order, so threads change no result.
"""

import numpy as np

from mahrl.core.arrays import Floats
from mahrl.networks.cpu.intrinsics import LANES
from mahrl.networks.cpu.kernels import FOR_INPUTS, FOR_WEIGHTS, FORWARD, stacked
from mahrl.networks.dense import Dense
from mahrl.system.machine import cores
from mahrl.system.threads import in_threads

PIECE_ROWS = 256
WORK_FOR_A_THREAD = 8 * 10**6  # multiply-adds, which take several times as long as waking it

_NOTHING = np.zeros((1, 1, 0), np.float32)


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
    network: Dense, weights: Floats, traces: Floats, on_outputs: Floats, wanted: tuple[bool, bool]
) -> tuple[Floats, Floats]:
    """The gradients for the weights and for inputs [networks, rows, *]: if `wanted`, else empty."""
    on_weights = np.empty((traces.shape[1], len(weights), network.size * wanted[0]), np.float32)
    on_inputs = np.empty((*on_outputs.shape[:2], network.inputs * wanted[1]), np.float32)
    asked = FOR_WEIGHTS * wanted[0] + FOR_INPUTS * wanted[1]
    _run(asked, network, weights, on_outputs, (on_inputs, traces, on_weights))
    for piece in on_weights[1:]:
        on_weights[0] += piece
    return on_weights[0], on_inputs


def _run(
    wanted: int,
    network: Dense,
    weights: Floats,
    given: Floats,
    outputs: tuple[Floats, Floats, Floats],
) -> None:
    halved = network.halved or None  # None leaves bfloat16 uncompiled
    arrays = network.width_array, np.ascontiguousarray(weights), np.ascontiguousarray(given)
    task, units = (wanted, *arrays, *outputs, halved), len(weights) * outputs[1].shape[1]
    if (threads := min(weights.size * given.shape[1] // WORK_FOR_A_THREAD, units)) < 2:
        stacked(0, units, *task)
        return
    threads = min(threads, cores())
    in_threads(lambda i: stacked(units * i // threads, units * (i + 1) // threads, *task), threads)
