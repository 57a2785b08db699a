"""Adam over one flat tensor. (The first `torch.optim` optimizer costs seconds of imports.)"""

import math

import torch
from torch import Tensor

from mahrl.arrays import State

MEAN_DECAY, SQUARE_DECAY, EPSILON = 0.9, 0.999, 1e-8


class Adam:
    def __init__(self, weights: Tensor, rate: float) -> None:
        self.weights, self.rate = weights.detach(), rate
        self.mean, self.square = torch.zeros_like(self.weights), torch.zeros_like(self.weights)
        self.steps = 0

    def step(self, gradient: Tensor) -> None:
        self.steps += 1
        self.mean.lerp_(gradient, 1 - MEAN_DECAY)
        self.square.lerp_(gradient * gradient, 1 - SQUARE_DECAY)
        correction = math.sqrt(1 - SQUARE_DECAY**self.steps)
        rate = self.rate * correction / (1 - MEAN_DECAY**self.steps)
        self.weights.addcdiv_(self.mean, self.square.sqrt().add_(EPSILON * correction), value=-rate)

    def state(self) -> State:
        mean, square = self.mean.numpy(force=True), self.square.numpy(force=True)
        return {"mean": mean, "square": square, "steps": self.steps}

    def load(self, state: State) -> None:
        self.mean.copy_(torch.from_numpy(state["mean"]))
        self.square.copy_(torch.from_numpy(state["square"]))
        self.steps = state["steps"]
