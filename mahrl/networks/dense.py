"""The shape of a dense ReLU network and the layout of its flat parameter vector."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from mahrl.core.arrays import Ints
from mahrl.errors import RunError
from mahrl.networks.base import Staged


@dataclass(frozen=True)
class Dense(Staged):
    """Layer after layer, each a row-major [inputs + 1, outputs] matrix with the bias last.

    A column of such a matrix is one neuron.
    """

    widths: tuple[int, ...]  # inputs, hidden layers, outputs
    layer_norm: bool = False  # standardise each hidden layer before its ReLU
    halved: bool = False  # learners multiply its wide layers in bfloat16

    @property
    def parts(self) -> Sequence[Dense]:
        return (self,)

    @property
    def inputs(self) -> int:
        return self.widths[0]

    @property
    def outputs(self) -> int:
        return self.widths[-1]

    @cached_property
    def activations(self) -> int:
        return sum(self.widths)

    def describe(self) -> list[str]:
        """Each layer, in words that differ wherever weights would not carry over."""
        return [f"{outputs} units on {inputs} inputs" for inputs, outputs in pairwise(self.widths)]

    @cached_property
    def width_array(self) -> Ints:
        """`widths` as kernels take it."""
        return np.array(self.widths)

    @cached_property
    def size(self) -> int:
        return sum((inputs + 1) * outputs for inputs, outputs in pairwise(self.widths))

    def check_inputs(self, shape: Sequence[int], leading: Sequence[int]) -> None:
        """Kernels check no bounds, and a plugin's network can hand them anything."""
        if tuple(shape) != (wanted := (*leading, self.inputs)):
            raise RunError(f"{self} takes inputs of shape {wanted}, not {tuple(shape)}")
