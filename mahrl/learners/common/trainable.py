"""What a stack of learners keeps, trains, saves and loads."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, cast

import numpy as np

from mahrl.core.arrays import Floats, Parameters, State
from mahrl.core.context import Context
from mahrl.errors import RunError
from mahrl.learners.common.backend import Tensor, autograd, optimizers, torch
from mahrl.networks.base import Network


class Trainable:
    """Named tensors [learners, size], and the gradient optimizers of those that are trained."""

    uses_autograd = True  # false only where `by_hand` gradients stand in for it

    def __init__(self, context: Context) -> None:
        self.context = context
        self.tensors: dict[str, Tensor] = {}
        self.logged: dict[str, Tensor] = {}
        self.optimizers: dict[str, optimizers.GradientOptimizer] = {}

    def log(self, name: str, values: Tensor) -> None:
        """Report each learner's mean of `values` [..., learners, rows, *] as a metric."""
        self.logged[name] = values.detach()

    def own(self, name: str, weights: Floats | Tensor) -> Tensor:
        if name in self.tensors:
            raise RunError(f"{type(self).__name__} has two tensors called {name!r}; rename one")
        self.tensors[name] = torch.as_tensor(weights, device=self.context.device).clone()
        return self.tensors[name]

    def choose_gradients(self, networks: Iterable[Network | None]) -> None:
        """mahrl's own learners need no autograd for networks that its kernels do whole."""
        weights, is_ours = next(iter(self.tensors.values())), type(self).__module__[:6] == "mahrl."
        are_compiled = all(each and autograd.is_compiled(each, weights) for each in networks)
        self.uses_autograd = not (is_ours and are_compiled)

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
                    f"{self.context.clock.generations + 1} (loss {loss:g}). Lower the learning "
                    f"rates under {keys}"
                )


def by_hand[Update: Callable[..., Any]](quicker: Callable[..., Any]) -> Callable[[Update], Update]:
    """Marks an update that has a twin whose gradient is written out, and tested against it.

    On small networks, autograd's bookkeeping would slow a whole run by over 15%. A subclass outside
    mahrl never gets the twin. If you edit a loss in place, delete the mark.
    """

    def mark(update: Update) -> Update:
        @functools.wraps(update)
        def either(learner: Any, *arguments: Any) -> Any:
            return (update if learner.uses_autograd else quicker)(learner, *arguments)

        return cast(Update, either)

    return mark


def leaf(weights: Tensor) -> Tensor:
    """The same values in the same memory, for autograd to take a gradient by."""
    return weights.data.requires_grad_()


def gradient(losses: Tensor, weights: Tensor) -> Tensor:
    """Of the sum of the losses, by weights that are a `leaf`."""
    return torch.autograd.grad(losses.sum(), weights)[0]
