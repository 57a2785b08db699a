"""What every network is: dense parts in one flat vector, joined by array operations."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from mahrl.core.arrays import Floats, Ints, Parameters

if TYPE_CHECKING:
    from mahrl.networks.dense import Dense

Values = TypeVar("Values", bound=Any)  # a numpy array or a torch tensor
Parts = Sequence[Callable[[Values], Values]]

RELU_GAIN = math.sqrt(6)  # turns the usual first weights into He's
OUTPUT_GAIN = 0.02  # so that the first policy is nearly uniform, and the first values nearly flat


class Network(ABC):
    """The last of its `parts` should give the outputs. Its memory is zero as an episode starts."""

    memory_size = 0

    @property
    @abstractmethod
    def parts(self) -> Sequence[Dense]: ...

    @abstractmethod
    def __call__(
        self, parts: Parts[Values], inputs: Values, memory: Values, xp: Any
    ) -> tuple[Values, Values]:
        """The outputs and the next memory. `xp` is numpy in rollouts and torch in learners.

        Arrays are [*, *, width]. Each of `parts` applies one dense part, with its own weights.
        """

    def encode(self, parts: Parts[Values], inputs: Values, xp: Any) -> Values:
        """The work that needs no memory. A learner does it for all steps at once."""
        return inputs

    def recur(
        self, parts: Parts[Values], encoded: Values, memory: Values, xp: Any
    ) -> tuple[Values, Values]:
        """The rest of `__call__`."""
        return self(parts, encoded, memory, xp)

    @property
    def forms(self) -> list[tuple[Dense, int]]:
        """What `__call__` gets as `parts`, each with the number of the part that owns it."""
        return [(part, number) for number, part in enumerate(self.parts)]

    def bind[T, V](
        self, apply: Callable[[Dense, T, V], V], owned: Sequence[T]
    ) -> list[Callable[[V], V]]:
        """The `parts` for `__call__`, from what each part owns."""
        return [partial(apply, form, owned[number]) for form, number in self.forms]

    def columns(self) -> dict[str, Parameters]:
        """The parts of it that can act alone, each as the parameters that `along` takes."""
        return {}

    def draw_paths(self, rng: np.random.Generator) -> Parameters:
        """The same, for the part of it that the next generation trains."""
        return {}

    def along(self, parameters: Parameters) -> Network:
        return self

    @property
    def activations(self) -> int:
        """The values that one row leaves for the backward pass."""
        return sum(form.activations for form, _ in self.forms)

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

    def unpadded(self, weights: Floats, padded: Ints | None) -> Floats:
        """New weights [count, size], with a first layer as strong as if it had no padding.

        `padded` says how many of each network's inputs are always 0. It repeats to fill `count`.
        """
        inputs = self.shapes[0, 0]
        if padded is not None and 0 < padded.max() < inputs:
            gains = np.sqrt(inputs / (inputs - np.resize(padded, len(weights))), dtype=np.float32)
            self.layers(weights)[0][:] *= gains[:, None, None]
        return weights

    def draw_flat(self, count: int, rng: np.random.Generator) -> Floats:
        """The same for an actor-critic: He's weights, no biases, and outputs near 0."""
        weights = self.draw(count, rng)
        for part, own in zip(self.parts, self.split(weights), strict=True):
            for depth, layer in enumerate(reversed(part.layers(own))):
                layer[:, :-1] *= RELU_GAIN if depth else 1
                layer[:, -1] = 0
        self.layers(weights)[-1][:] *= OUTPUT_GAIN
        return weights


class Staged(Network):
    """One that works in two stages. By default its first part is all of the first."""

    def encode(self, parts: Parts[Values], inputs: Values, xp: Any) -> Values:
        return parts[0](inputs)

    def recur(
        self, parts: Parts[Values], encoded: Values, memory: Values, xp: Any
    ) -> tuple[Values, Values]:
        return encoded, memory

    def __call__(
        self, parts: Parts[Values], inputs: Values, memory: Values, xp: Any
    ) -> tuple[Values, Values]:
        return self.recur(parts, self.encode(parts, inputs, xp), memory, xp)
