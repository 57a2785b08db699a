"""A GRU cell unrolled over time as one operation of autograd, which would spend most of its time
on bookkeeping for each step. A test compares it with `Recurrent.advance`.

Sequences are [networks, steps * streams, *], and one step's arrays are [networks, streams, *].
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from mahrl.core.arrays import Flags, Floats
from mahrl.networks.cpu import pieces
from mahrl.networks.dense import Dense
from mahrl.system.compiled import kernel

HALF, ONE = np.float32(0.5), np.float32(1)


class UnrolledGRU(torch.autograd.Function):
    """The memory after each step. It is blank where an episode `starts`; see `unrolled`."""

    @staticmethod
    def forward(
        ctx: Any,
        feedback: Dense,
        weights: Tensor,
        driven: Tensor,
        starts: Tensor,
        acted: Tensor,
        first: Tensor,
    ) -> Tensor:
        own, given = weights.numpy(force=True), np.ascontiguousarray(driven.numpy(force=True))
        blank, counted = (np.ascontiguousarray(each.numpy()[..., 0]) for each in (starts, acted))
        (networks, streams, units), steps = first.shape, []
        memories = np.empty((networks, given.shape[1], units), np.float32)
        before = first.numpy(force=True) * ~blank[:, :streams, None]
        for at in range(0, given.shape[1], streams):
            fed, traces = pieces.forward(feedback, own, before)
            gates = _half_sums(given, at, fed)
            np.tanh(gates, out=gates)  # numpy's is vectorised, and numba's is not
            proposal = _proposed(given, at, fed, gates)
            np.tanh(proposal, out=proposal)
            if any(ctx.needs_input_grad):
                steps.append((at, traces, (before, fed, gates, proposal)))
            before = _blend(before, gates, proposal, blank, counted, at, memories)
        ctx.kept = feedback, own, blank, counted, steps
        return torch.from_numpy(memories)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        feedback, own, blank, counted, steps = ctx.kept
        on_memories = np.ascontiguousarray(gradients[0].numpy())
        on_driven = np.empty((*on_memories.shape[:2], feedback.outputs), np.float32)
        on_weights, on_later = np.zeros_like(own), np.zeros_like(steps[0][2][0])
        for at, traces, (before, fed, gates, proposal) in reversed(steps):
            step = before, fed, gates, proposal, blank, counted, at
            on_fed = _step_back(*step, on_memories, on_later, on_driven)
            more, through_gates = pieces.backward(feedback, own, traces, on_fed, (True, True))
            on_weights += more
            on_later += through_gates
        return None, torch.from_numpy(on_weights), torch.from_numpy(on_driven), None, None, None


@kernel
def _half_sums(driven: Floats, at: int, fed: Floats) -> Floats:
    """For the reset gate and the keep gate. A sigmoid of x is (1 + tanh(x / 2)) / 2."""
    sums = np.empty((*fed.shape[:2], fed.shape[2] // 3 * 2), np.float32)
    for n, s in np.ndindex(fed.shape[:2]):
        for i in range(sums.shape[2]):
            sums[n, s, i] = HALF * (driven[n, at + s, i] + fed[n, s, i])
    return sums


@kernel
def _proposed(driven: Floats, at: int, fed: Floats, gates: Floats) -> Floats:
    """It also turns the `gates` from tanh into sigmoids."""
    units = fed.shape[2] // 3
    sums, last = np.empty((*fed.shape[:2], units), np.float32), np.uint64(2 * units)
    for n, s in np.ndindex(fed.shape[:2]):
        for i in range(2 * units):
            gates[n, s, i] = HALF + HALF * gates[n, s, i]
        for i in range(np.uint64(units)):
            sums[n, s, i] = driven[n, at + s, last + i] + gates[n, s, i] * fed[n, s, last + i]
    return sums


@kernel
def _blend(
    before: Floats,
    gates: Floats,
    proposal: Floats,
    starts: Flags,
    acted: Flags,
    at: int,
    memories: Floats,
) -> Floats:
    """Writes the step's `memories`, and returns what the next step begins with."""
    following, units = np.empty_like(before), np.uint64(before.shape[2])
    for n, s in np.ndindex(before.shape[:2]):
        later = at + before.shape[1] + s
        lasts, counts = (
            np.float32(later < starts.shape[1] and not starts[n, later]),
            acted[n, at + s],
        )
        for i in range(units):
            blend = proposal[n, s, i] + gates[n, s, units + i] * (
                before[n, s, i] - proposal[n, s, i]
            )
            memories[n, at + s, i] = blend if counts else before[n, s, i]
        for i in range(units):
            following[n, s, i] = lasts * memories[n, at + s, i]
    return following


@kernel
def _step_back(
    before: Floats,
    fed: Floats,
    gates: Floats,
    proposal: Floats,
    starts: Flags,
    acted: Flags,
    at: int,
    on_memories: Floats,
    on_later: Floats,
    on_driven: Floats,
) -> Floats:
    """Returns the gradient on `fed`. `on_later` is the one on what the next step began with, and
    becomes the one on `before`, apart from what flows through `fed`.
    """
    on_fed, units = np.empty_like(fed), np.uint64(before.shape[2])
    last, on_after = units + units, np.empty(before.shape[2], np.float32)
    for n, s in np.ndindex(before.shape[:2]):
        later, row = at + before.shape[1] + s, at + s
        lasts = np.float32(later < starts.shape[1] and not starts[n, later])
        counts = np.float32(acted[n, row])
        for i in range(units):
            total = on_memories[n, row, i] + lasts * on_later[n, s, i]
            on_after[i] = counts * total
            on_later[n, s, i] = total - on_after[i] * (ONE - gates[n, s, units + i])
        for i in range(units):
            keep, proposed = gates[n, s, units + i], proposal[n, s, i]
            on_fed[n, s, units + i] = (
                on_after[i] * (before[n, s, i] - proposed) * keep * (ONE - keep)
            )
            on_after[i] *= (ONE - keep) * (ONE - proposed * proposed)
        for i in range(units):
            on_fed[n, s, last + i] = on_after[i] * gates[n, s, i]
        for i in range(units):
            reset = gates[n, s, i]
            on_fed[n, s, i] = on_after[i] * fed[n, s, last + i] * reset * (ONE - reset)
        for i in range(last):
            on_driven[n, row, i] = on_fed[n, s, i]
        for i in range(units):
            on_driven[n, row, last + i] = on_after[i]
    return on_fed
