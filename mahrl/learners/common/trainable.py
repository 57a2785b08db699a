"""What a stack of learners keeps, saves and loads."""

import numpy as np
import torch
from torch import Tensor

from mahrl.core.arrays import Floats, Parameters, State
from mahrl.core.context import Context
from mahrl.errors import RunError
from mahrl.learners.common.optimizers import GradientOptimizer


class Trainable:
    """Named tensors [learners, size] with their descents: what is learned, saved and loaded."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self.tensors: dict[str, Tensor] = {}
        self.optimizers: dict[str, GradientOptimizer] = {}

    def own(self, name: str, weights: Floats | Tensor) -> Tensor:
        self.tensors[name] = torch.as_tensor(weights, device=self._context.device).clone()
        return self.tensors[name]

    def copy_of(self, name: str) -> Floats:
        """[1, learners, size], as a job's parameter."""
        return self.tensors[name].numpy(force=True)[None].copy()

    def learned(self) -> Parameters:
        return {name: self.copy_of(name)[0] for name in self.tensors}

    def set_learned(self, learned: Parameters) -> None:
        for name, tensor in self.tensors.items():
            tensor.copy_(torch.from_numpy(learned[name]))

    def state(self) -> State:
        return {name: optimizer.state() for name, optimizer in self.optimizers.items()}

    def load(self, state: State) -> None:
        for name, optimizer in self.optimizers.items():
            optimizer.load(state[name])

    def check(self, names: list[str], losses: list[float], noun: str, keys: str) -> None:
        """Raise RunError for the first learner whose loss or weights are not finite."""
        sums = sum(
            each.view(-1, len(names), each.shape[1]).sum(dim=(0, 2))
            for each in self.tensors.values()
        )
        for name, loss, total in zip(names, losses, torch.as_tensor(sums).tolist(), strict=True):
            if not np.isfinite(loss + total):
                raise RunError(
                    f"{noun} {name} has a non-finite loss or weight in generation "
                    f"{self._context.clock.generations + 1} (loss {loss:g}). Lower the learning "
                    f"rates under {keys}, or scale the rewards down"
                )
