"""A dense encoder, a GRU or LSTM cell, and a linear head, in one flat parameter vector."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Literal

from mahrl.networks.dense import Dense, Weights


@dataclass(frozen=True)
class Recurrent:
    """A state holds the cell's outputs, and for an LSTM, then its cell values."""

    cell: Literal["gru", "lstm"]
    widths: tuple[int, ...]  # inputs, then the hidden layers before the cell
    units: int
    outputs: int

    @cached_property
    def parts(self) -> tuple[Dense, Dense, Dense]:
        """From inputs to gates, from the cell's outputs back to the gates, and the head."""
        gates = self.units * (3 if self.cell == "gru" else 4)
        return (
            Dense((*self.widths, gates)),
            Dense((self.units, gates)),
            Dense((self.units, self.outputs)),
        )

    @property
    def state_size(self) -> int:
        return self.units * (1 if self.cell == "gru" else 2)

    def split(self, weights: Weights) -> list[Weights]:
        """Each part's [..., its size], from `weights` [..., size]."""
        ends = accumulate((part.size for part in self.parts), initial=0)
        return [weights[..., start:end] for start, end in pairwise(ends)]

    def advance(self, driven: Weights, fed_back: Weights, state: Weights, xp: Any) -> Weights:
        """The next state, from the first two parts' outputs. `xp` is numpy or torch."""
        n = self.units

        def sigmoid(x: Any) -> Any:
            return 0.5 + 0.5 * xp.tanh(0.5 * x)

        if self.cell == "gru":
            gates = sigmoid(driven[..., : 2 * n] + fed_back[..., : 2 * n])
            reset, keep = gates[..., :n], gates[..., n:]
            proposal = xp.tanh(driven[..., 2 * n :] + reset * fed_back[..., 2 * n :])
            following: Weights = proposal + keep * (state - proposal)
        else:
            total = driven + fed_back
            gates = sigmoid(total[..., : 3 * n])
            admit, keep, show = gates[..., :n], gates[..., n : 2 * n], gates[..., 2 * n :]
            cell = keep * state[..., n:] + admit * xp.tanh(total[..., 3 * n :])
            following = xp.concatenate([show * xp.tanh(cell), cell], axis=-1)
        return following
