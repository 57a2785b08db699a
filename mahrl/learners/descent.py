"""Gradient steps on stacked flat weights. (The first `torch.optim` optimizer costs seconds.)"""

import math

import torch
from torch import Tensor

from mahrl.arrays import State


class Adam:
    """weights [learners, size]. Each learner's gradient is clipped to `most_norm` on its own."""

    MEAN_DECAY, SQUARE_DECAY, EPSILON = 0.9, 0.999, 1e-8

    def __init__(self, weights: Tensor, most_norm: float | None = None) -> None:
        self.weights, self._most_norm = weights.detach(), most_norm
        self.mean, self.square = torch.zeros_like(self.weights), torch.zeros_like(self.weights)
        self.steps = 0

    def step(self, gradient: Tensor, rate: float) -> None:
        if self._most_norm is not None:
            gradient = gradient.renorm(2, 0, self._most_norm)
        self.steps += 1
        self.mean.lerp_(gradient, 1 - self.MEAN_DECAY)
        self.square.lerp_(gradient.square(), 1 - self.SQUARE_DECAY)
        correction = math.sqrt(1 - self.SQUARE_DECAY**self.steps)
        rate *= correction / (1 - self.MEAN_DECAY**self.steps)
        spread = self.square.sqrt().add_(self.EPSILON * correction)
        self.weights.addcdiv_(self.mean, spread, value=-rate)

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
