"""The shape of a dense ReLU network and the layout of its flat parameter vector."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from mahrl.arrays import Floats, Ints

Weights = TypeVar("Weights", bound=Any)  # a numpy array or a torch tensor


@dataclass(frozen=True)
class Dense:
    """Layer after layer, each a row-major [inputs + 1, outputs] matrix with the bias last.

    A column of such a matrix is one neuron.
    """

    widths: tuple[int, ...]  # inputs, hidden layers, outputs
    layer_norm: bool = False  # standardise each hidden layer before its ReLU

    @cached_property
    def width_array(self) -> Ints:
        """`widths` as kernels take it."""
        return np.array(self.widths)

    @cached_property
    def layer_sizes(self) -> tuple[int, ...]:
        return tuple((inputs + 1) * outputs for inputs, outputs in pairwise(self.widths))

    @cached_property
    def size(self) -> int:
        return sum(self.layer_sizes)

    def layers(self, weights: Weights) -> list[Weights]:
        """Views [..., inputs + 1, outputs] into `weights` [..., size], one for each layer."""
        views, start = [], 0
        for size, outputs in zip(self.layer_sizes, self.widths[1:], strict=True):
            flat = weights[..., start : start + size]
            views.append(flat.reshape(*flat.shape[:-1], size // outputs, outputs))
            start += size
        return views

    @cached_property
    def initial_bounds(self) -> Floats:
        """[size] A new weight is uniform within plus or minus this: 1 / sqrt(layer's inputs)."""
        bounds = np.array(self.widths[:-1], np.float32) ** np.float32(-0.5)
        return np.repeat(bounds, self.layer_sizes)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """New random networks [count, size]."""
        weights = rng.random((count, self.size), np.float32)
        weights -= 0.5
        weights *= 2 * self.initial_bounds
        return weights
