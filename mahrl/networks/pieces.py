"""The stacked kernels over a batch of any size: in pieces that fit the cache, on all cores.

The cut depends on the batch alone, and pieces are joined in order, so threads change no result.
"""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from mahrl.arrays import Floats, Ints
from mahrl.machine import cores
from mahrl.networks.kernels import backward_stacked, forward_stacked

PIECE_ROWS = 360
WHOLE_ROWS = 512  # a batch up to this size is one piece
PIECES_FOR_A_THREAD = 3  # fewer would not pay for waking it

T = TypeVar("T")


def forward(weights: Floats, widths: Ints, inputs: Floats) -> tuple[Floats, list[Floats]]:
    """As `forward_stacked`, with the traces of each piece."""
    if inputs.shape[1] <= WHOLE_ROWS:
        outputs, traces = forward_stacked(weights, widths, np.ascontiguousarray(inputs))
        return outputs, [traces]
    done = _each(lambda i: forward_stacked(weights, widths, _piece(inputs, i)), inputs.shape[1])
    return np.concatenate([each for each, _ in done], axis=1), [each for _, each in done]


def backward(
    weights: Floats, widths: Ints, traces: list[Floats], slopes: Floats, wanted: tuple[bool, bool]
) -> tuple[Floats, Floats]:
    """As `backward_stacked`. `wanted` is for the weights, then for the inputs."""
    if len(traces) == 1:
        return backward_stacked(weights, widths, traces[0], np.ascontiguousarray(slopes), *wanted)
    done = _each(
        lambda i: backward_stacked(weights, widths, traces[i], _piece(slopes, i), *wanted),
        slopes.shape[1],
    )
    on_weights, on_inputs = done[0]
    for more, _ in done[1:] if wanted[0] else ():
        on_weights += more
    if wanted[1]:
        on_inputs = np.concatenate([each for _, each in done], axis=1)
    return on_weights, on_inputs


def _piece(batch: Floats, number: int) -> Floats:
    return np.ascontiguousarray(batch[:, number * PIECE_ROWS : (number + 1) * PIECE_ROWS])


def _each(work: Callable[[int], T], rows: int) -> list[T]:
    return in_threads(work, -(-rows // PIECE_ROWS), PIECES_FOR_A_THREAD)


def in_threads(work: Callable[[int], T], pieces: int, least_for_a_thread: int = 1) -> list[T]:
    """`work` on each piece's number."""
    threads = max(min(cores(), pieces // least_for_a_thread), 1)

    def share(thread: int) -> list[T]:
        return [
            work(i) for i in range(pieces * thread // threads, pieces * (thread + 1) // threads)
        ]

    helped = [_pool().submit(share, thread) for thread in range(1, threads)]
    return share(0) + [done for each in helped for done in each.result()]


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(cores(), "mahrl")


# A forked child has the pool but none of its threads.
os.register_at_fork(after_in_child=_pool.cache_clear)
