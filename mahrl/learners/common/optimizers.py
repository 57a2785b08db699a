"""Gradient steps on stacked flat weights. (The first `torch.optim` optimizer costs seconds.)"""

import math
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from mahrl.core.arrays import Floats, State
from mahrl.system.compiled import kernel
from mahrl.system.threads import in_threads

LARGE = 2**20  # weights that are worth waking other threads for
PIECES = 4


class GradientOptimizer(Protocol):
    steps: int

    def step(self, gradient: Tensor, rate: float) -> None: ...

    def state(self) -> State: ...

    def load(self, state: State) -> None: ...


class Adam:
    """weights [learners, size]. Each learner's gradient is clipped to `most_norm` on its own."""

    MEAN_DECAY, SQUARE_DECAY, EPSILON = 0.9, 0.999, 1e-8

    def __init__(self, weights: Tensor, most_norm: float | None = None) -> None:
        self.weights, self._most_norm = weights.detach(), most_norm
        self.mean, self.square = torch.zeros_like(self.weights), torch.zeros_like(self.weights)
        self.steps = 0
        own = self.weights, self.mean, self.square
        self._arrays = [each.view(-1).numpy() for each in own] if weights.is_cpu else None

    def step(self, gradient: Tensor, rate: float) -> None:
        self.steps += 1
        correction = math.sqrt(1 - self.SQUARE_DECAY**self.steps)
        rate *= correction / (1 - self.MEAN_DECAY**self.steps)
        paces, epsilon = (1 - self.MEAN_DECAY, 1 - self.SQUARE_DECAY), self.EPSILON * correction
        if self._most_norm is not None:
            gradient = gradient.renorm(2, 0, self._most_norm)
        if self._arrays:
            arrays, constants = (
                (*self._arrays, gradient.numpy().ravel()),
                (*paces, epsilon, float(rate)),
            )
            if len(arrays[0]) < LARGE:
                _adam_step(constants, *arrays)
            else:
                pieces = [np.array_split(each, PIECES) for each in arrays]
                in_threads(lambda i: _adam_step(constants, *(each[i] for each in pieces)), PIECES)
            return
        self.mean.lerp_(gradient, paces[0])
        self.square.lerp_(gradient.square(), paces[1])
        self.weights.addcdiv_(self.mean, self.square.sqrt().add_(epsilon), value=-rate)

    def state(self) -> State:
        mean, square = self.mean.numpy(force=True), self.square.numpy(force=True)
        return {"mean": mean, "square": square, "steps": self.steps}

    def load(self, state: State) -> None:
        self.mean.copy_(torch.from_numpy(state["mean"]))
        self.square.copy_(torch.from_numpy(state["square"]))
        self.steps = state["steps"]


class RMSprop(Adam):
    """Adam with no momentum. It keeps the correction, or its first steps would be tenfold."""

    MEAN_DECAY, SQUARE_DECAY, EPSILON = 0.0, 0.99, 1e-5


@kernel
def _adam_step(
    constants: tuple[float, ...],
    weights: Floats,
    mean: Floats,
    square: Floats,
    gradient: Floats,
) -> None:
    """The same step in one pass."""
    mean_pace, square_pace, epsilon, rate = np.array(constants, np.float32)
    for i in range(len(weights)):
        part = gradient[i]
        mean[i] += mean_pace * (part - mean[i])
        # The floor keeps a dead unit's square from sinking to values that are slow to compute with.
        square[i] = max(square[i] + square_pace * (part * part - square[i]), np.float32(1e-30))
        weights[i] -= rate * mean[i] / (np.sqrt(square[i]) + epsilon)
