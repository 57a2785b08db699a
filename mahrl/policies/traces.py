"""A selector's memory, as fading traces of what it has seen and chosen."""

import numpy as np

from mahrl.core.arrays import Floats, Ints
from mahrl.system.compiled import kernel

USE_DECAY, SEEN_DECAY = 0.9, 0.95  # at each choice


@kernel
def recall(memory: Floats, times: Ints, rows: Ints, observed: int, inputs: Floats, at: int) -> None:
    """Take in the first `observed` inputs, and copy the traces to the inputs from `at` on.

    `memory` holds the mean of recent observations; the previous option, one-hot; and the mean of
    that. The first observation weighs most, so that a signal shown only then is kept.
    """
    u, size = np.uint64, memory.shape[2]
    for e in rows:
        pace = np.float32(1 - SEEN_DECAY if times[e] else 1)
        for agent in range(memory.shape[1]):
            for i in range(observed):
                memory[e, agent, i] += pace * (inputs[e, agent, i] - memory[e, agent, i])
            for i in range(size):
                inputs[e, agent, u(at + i)] = memory[e, agent, i]


@kernel
def note(memory: Floats, chosen: Ints, rows: Ints, options: int) -> None:
    u, first, decay = np.uint64, memory.shape[2] - 2 * options, np.float32(USE_DECAY)
    for e in rows:
        for agent in range(memory.shape[1]):
            for k in range(options):
                memory[e, agent, u(first + k)] = 0
                memory[e, agent, u(first + options + k)] *= decay
            if chosen[e, agent] >= 0:
                memory[e, agent, first + chosen[e, agent]] = 1
                memory[e, agent, first + options + chosen[e, agent]] += 1 - USE_DECAY
