"""The shape of a dense ReLU network and the layout of its flat parameter vector."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from mahrl.arrays import Ints
from mahrl.errors import RunError
from mahrl.networks.base import Network, Values


@dataclass(frozen=True)
class Dense(Network):
    """Layer after layer, each a row-major [inputs + 1, outputs] matrix with the bias last.

    A column of such a matrix is one neuron.
    """

    widths: tuple[int, ...]  # inputs, hidden layers, outputs
    layer_norm: bool = False  # standardise each hidden layer before its ReLU

    @property
    def parts(self) -> Sequence["Dense"]:
        return (self,)

    def __call__(
        self, parts: Sequence[Callable[[Values], Values]], inputs: Values, memory: Values, xp: Any
    ) -> tuple[Values, Values]:
        return parts[0](inputs), memory

    @cached_property
    def width_array(self) -> Ints:
        """`widths` as kernels take it."""
        return np.array(self.widths)

    @cached_property
    def size(self) -> int:
        return sum((inputs + 1) * outputs for inputs, outputs in pairwise(self.widths))

    def check_inputs(self, shape: Sequence[int], leading: Sequence[int]) -> None:
        """Kernels check no bounds, and a plugin's network can hand them anything."""
        if tuple(shape) != (wanted := (*leading, self.widths[0])):
            raise RunError(f"{self} takes inputs of shape {wanted}, not {tuple(shape)}")
