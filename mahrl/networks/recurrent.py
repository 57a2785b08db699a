"""A dense encoder, a GRU or LSTM cell, and a linear head, in one flat parameter vector."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from mahrl.networks.base import Parts, Staged, Values
from mahrl.networks.dense import Dense


@dataclass(frozen=True)
class Recurrent(Staged):
    """Its memory holds the cell's outputs, and for an LSTM, then its cell values."""

    cell: Literal["gru", "lstm"]
    widths: tuple[int, ...]  # inputs, then the hidden layers before the cell
    units: int
    head: int  # the outputs

    @cached_property
    def parts(self) -> tuple[Dense, Dense, Dense]:
        """From inputs to gates, from the cell's outputs back to the gates, and the head."""
        gates = self.units * (3 if self.cell == "gru" else 4)
        return (
            Dense((*self.widths, gates)),
            Dense((self.units, gates)),
            Dense((self.units, self.head)),
        )

    @property
    def memory_size(self) -> int:  # type: ignore[override]
        return self.units * (1 if self.cell == "gru" else 2)

    @property
    def layer_names(self) -> list[str]:
        return [*(f"dense{i}" for i in range(1, len(self.widths))), self.cell, self.cell, "output"]

    def recur(
        self, parts: Parts[Values], encoded: Values, memory: Values, xp: Any
    ) -> tuple[Values, Values]:
        _, feedback, head = parts
        memory = self.advance(encoded, feedback(memory[..., : self.units]), memory, xp)
        return head(memory[..., : self.units]), memory

    def advance(self, driven: Values, fed_back: Values, state: Values, xp: Any) -> Values:
        """The next state, from the first two parts' outputs. `xp` is numpy or torch."""
        n = self.units

        def sigmoid(x: Any) -> Any:
            return 0.5 + 0.5 * xp.tanh(0.5 * x)

        if self.cell == "gru":
            gates = sigmoid(driven[..., : 2 * n] + fed_back[..., : 2 * n])
            reset, keep = gates[..., :n], gates[..., n:]
            proposal = xp.tanh(driven[..., 2 * n :] + reset * fed_back[..., 2 * n :])
            following: Values = proposal + keep * (state - proposal)
        else:
            total = driven + fed_back
            gates = sigmoid(total[..., : 3 * n])
            admit, keep, show = gates[..., :n], gates[..., n : 2 * n], gates[..., 2 * n :]
            cell = keep * state[..., n:] + admit * xp.tanh(total[..., 3 * n :])
            following = xp.concatenate([show * xp.tanh(cell), cell], axis=-1)
        return following
