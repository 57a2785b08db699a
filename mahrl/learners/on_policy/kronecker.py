"""Natural gradient steps by a Kronecker-factored Fisher matrix (Martens and Grosse 2015)."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from mahrl.core.arrays import State
from mahrl.learners.common.backend import Tensor, autograd, torch
from mahrl.learners.common.trainable import leaf
from mahrl.networks.base import Network
from mahrl.networks.convolution import Convolution

if TYPE_CHECKING:
    from mahrl.learners.on_policy.acktr import KroneckerSettings

GAUSSIAN_FISHER = 2.0  # of a log deviation

Factors = tuple[Tensor, Tensor]  # [learners, inputs + 1, inputs + 1]; [learners, outputs, outputs]


def factors(
    network: Network,
    weights: Tensor,
    inputs: Tensor,
    log_likelihood: Callable[[Tensor], Tensor],
    shares: Tensor,
) -> list[Factors | None]:
    """Each layer's E[a a'] and E[g g'], where g is the gradient of a row's `log_likelihood`.

    A layer that is used several times, as a convolution is at each place, pools its uses: the
    first factor is their sum, and the second their mean. One that is not used has None.
    """
    uses: list[list[autograd.Use]] = [[] for _ in network.shapes]
    parts = autograd.bound_in_torch(network, leaf(weights), uses)
    total = log_likelihood(network(parts, inputs, inputs[..., :0], torch)[0]).sum()
    wanted = [use.outputs for layer in uses for use in layer]
    below = iter(torch.autograd.grad(total, wanted, materialize_grads=True))
    found: list[Factors | None] = []
    for layer, (width, units) in zip(uses, network.shapes.tolist(), strict=True):
        if not layer:
            found.append(None)
            continue
        seen = torch.cat([_rows_of(use, width) for use in layer], dim=2)
        seen = torch.nn.functional.pad(seen, (0, 1), value=1)
        errors = torch.cat(
            [next(below).reshape(*shares.shape[:2], -1, units) for _ in layer], dim=2
        )
        found.append((_outer(seen, shares), _outer(errors, shares) / errors.shape[2]))
    return found


def _rows_of(use: autograd.Use, width: int) -> Tensor:
    """[learners, rows, places, width]"""
    part, inputs = use.part, use.inputs.detach()
    if not isinstance(part, Convolution):
        return inputs[:, :, None]
    (corners, runs, run), (starts, size) = part.patches, part.lines
    source = np.full(size, part.inputs)  # of each padded value; the last is a zero
    source[(starts[:, None] + np.arange(part.inputs // len(starts))).ravel()] = range(part.inputs)
    places = source[corners[:, None] + (runs[:, None] + np.arange(run)).reshape(width)]
    return torch.nn.functional.pad(inputs, (0, 1))[:, :, torch.from_numpy(places).to(inputs.device)]


def _outer(values: Tensor, shares: Tensor) -> Tensor:
    return (values * shares[..., None]).flatten(1, 2).mT @ values.flatten(1, 2)


class Kronecker:
    """weights [learners, size]: layers of the given `shapes`, then log deviations."""

    def __init__(
        self, weights: Tensor, shapes: Sequence[Sequence[int]], settings: KroneckerSettings
    ) -> None:
        self.weights, self._settings = weights.detach(), settings
        self._sizes = [(inputs + 1) * outputs for inputs, outputs in shapes]
        self._sizes.append(weights.shape[1] - sum(self._sizes))
        sides = [side for inputs, outputs in shapes for side in (inputs + 1, outputs)]
        # For each layer, its first factor and then its second.
        self._means = [weights.new_zeros(len(weights), side, side) for side in sides]
        self._vectors = [torch.zeros_like(each) for each in self._means]
        self._values = [weights.new_zeros(len(weights), side) for side in sides]
        self._velocity, self.steps = torch.zeros_like(self.weights), 0

    def observe(self, fresh: Sequence[Factors | None]) -> None:
        """Until the running means have their full memory, they are plain means."""
        pace = max(1 - self._settings.decay, 1 / (self.steps + 1))
        for layer, pair in enumerate(fresh):
            for side, factor in enumerate(pair or ()):
                self._means[2 * layer + side].lerp_(factor, pace)
        if self.steps % self._settings.decompose_every == 0:
            for mean, values, vectors in zip(self._means, self._values, self._vectors, strict=True):
                # In float32 the solver can fail on the many equal eigenvalues of dead units.
                spectrum, basis = torch.linalg.eigh(mean.double().nan_to_num_(0, 0, 0))
                values.copy_(spectrum.clamp_(min=0))
                vectors.copy_(basis)
        self.steps += 1

    def natural(self, gradient: Tensor) -> Tensor:
        """(A x G + damping)^-1 times the gradient, layer by layer."""
        *layers, rest = gradient.split_with_sizes(self._sizes, dim=1)
        damping, solved = self._settings.damping, []
        for i, flat in enumerate(layers):
            (left, right), (down, across) = (
                each[2 * i : 2 * i + 2] for each in (self._vectors, self._values)
            )
            turned = left.mT @ flat.unflatten(1, (down.shape[1], -1)) @ right
            turned /= down[:, :, None] * across[:, None] + damping
            solved.append((left @ turned @ right.mT).flatten(1))
        return torch.cat([*solved, rest / (GAUSSIAN_FISHER + damping)], dim=1)

    def step(self, gradient: Tensor, rate: float) -> None:
        """A step is shortened so that its squared length in the Fisher metric is at most `kl`."""
        direction, settings = self.natural(gradient), self._settings
        change = rate**2 * (direction * gradient).sum(dim=1, keepdim=True)
        direction *= (settings.kl / change.clamp_(min=settings.kl)).sqrt_()
        self._velocity.lerp_(direction, 1 - settings.momentum)
        self.weights.sub_(self._velocity, alpha=rate)

    def _tensors(self) -> list[Tensor]:
        return [*self._means, *self._vectors, *self._values, self._velocity]

    def state(self) -> State:
        return {
            "tensors": [each.numpy(force=True) for each in self._tensors()],
            "steps": self.steps,
        }

    def load(self, state: State) -> None:
        for tensor, array in zip(self._tensors(), state["tensors"], strict=True):
            tensor.copy_(torch.from_numpy(array))
        self.steps = state["steps"]
