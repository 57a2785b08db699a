"""What every network is: dense parts in one flat vector, joined by array operations."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from mahrl.arrays import Floats, Ints

if TYPE_CHECKING:
    from mahrl.networks.dense import Dense

Values = TypeVar("Values", bound=Any)  # a numpy array or a torch tensor


class Network(ABC):
    """The last of its `parts` should give the outputs. Its memory is zero as an episode starts."""

    memory_size = 0

    @property
    @abstractmethod
    def parts(self) -> "Sequence[Dense]": ...

    @abstractmethod
    def __call__(
        self, parts: Sequence[Callable[[Values], Values]], inputs: Values, memory: Values, xp: Any
    ) -> tuple[Values, Values]:
        """The outputs and the next memory. `xp` is numpy in rollouts and torch in learners.

        Arrays are [*, *, width]. Each of `parts` applies one dense part, with its own weights.
        """

    def encode(
        self, parts: Sequence[Callable[[Values], Values]], inputs: Values, xp: Any
    ) -> Values:
        """The work that needs no memory. A learner does it for all steps at once."""
        return inputs

    def recur(
        self, parts: Sequence[Callable[[Values], Values]], encoded: Values, memory: Values, xp: Any
    ) -> tuple[Values, Values]:
        """The rest of `__call__`."""
        return self(parts, encoded, memory, xp)

    @property
    def layer_names(self) -> list[str]:
        """What transfer and freezing call each of `layers`. Neighbours may share a name."""
        return [*(f"dense{i}" for i in range(1, len(self.shapes))), "output"]

    @cached_property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    @cached_property
    def shapes(self) -> Ints:
        """[layers, 2] The inputs and outputs of each layer, in the order of the flat vector."""
        return np.array([pair for part in self.parts for pair in pairwise(part.widths)])

    @property
    def outputs(self) -> int:
        return self.parts[-1].widths[-1]

    def split(self, weights: Values) -> list[Values]:
        """Each part's [..., its size], from `weights` [..., size]."""
        ends = accumulate((part.size for part in self.parts), initial=0)
        return [weights[..., start:end] for start, end in pairwise(ends)]

    def layers(self, weights: Values) -> list[Values]:
        """Views [..., inputs + 1, outputs] into `weights` [..., size], one for each layer."""
        views, start = [], 0
        for inputs, outputs in self.shapes.tolist():
            flat = weights[..., start : start + (inputs + 1) * outputs]
            views.append(flat.reshape(*flat.shape[:-1], inputs + 1, outputs))
            start += flat.shape[-1]
        return views

    @cached_property
    def _initial_bounds(self) -> Floats:
        inputs, outputs = self.shapes.T
        return np.repeat(inputs.astype(np.float32) ** np.float32(-0.5), (inputs + 1) * outputs)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """New networks [count, size], each weight uniform within 1 / sqrt(its layer's inputs)."""
        weights = rng.random((count, self.size), np.float32)
        weights -= 0.5
        weights *= 2 * self._initial_bounds
        return weights


class Staged(Network):
    """One that defines `recur`. By default its first part is all that needs no memory."""

    def encode(
        self, parts: Sequence[Callable[[Values], Values]], inputs: Values, xp: Any
    ) -> Values:
        return parts[0](inputs)

    def __call__(
        self, parts: Sequence[Callable[[Values], Values]], inputs: Values, memory: Values, xp: Any
    ) -> tuple[Values, Values]:
        return self.recur(parts, self.encode(parts, inputs, xp), memory, xp)
