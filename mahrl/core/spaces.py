"""Gymnasium's spaces as plain data, so that a stored team needs no environment to use them."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from mahrl.core.arrays import Array, Doubles, Flags, Floats

UNBOUNDED = 1e30  # many envs write float32's largest value for "no bound"


class Picture(NamedTuple):
    channels: int
    height: int
    width: int
    channels_first: bool

    @property
    def size(self) -> int:
        return self.channels * self.height * self.width

    def planes(self, flat: Any) -> Any:
        """A view [..., channels, height, width] of an array or a tensor [..., size]."""
        if self.channels_first:
            return flat.reshape(*flat.shape[:-1], self.channels, self.height, self.width)
        whole = flat.reshape(*flat.shape[:-1], self.height, self.width, self.channels)
        return whole.swapaxes(-1, -2).swapaxes(-2, -3)


@dataclass(frozen=True)
class Space:
    kind: Literal["Box", "Discrete", "MultiDiscrete", "MultiBinary", "Dict", "Tuple"]
    shape: tuple[int, ...] = ()
    dtype: str = "float32"
    low: tuple[float, ...] = (-math.inf,)  # a Box's bounds, flat; one value stands for all
    high: tuple[float, ...] = (math.inf,)
    sizes: tuple[int, ...] = ()  # the options of each discrete value, numbered from `starts`
    starts: tuple[int, ...] = ()
    keys: tuple[str | int, ...] = ()  # of a Dict or Tuple
    parts: tuple[Space, ...] = ()
    # An outside env's `low` and `high` for observations, which need not agree for spaces to.
    limits: tuple[tuple[float, ...], ...] = field(default=(), compare=False)

    def __str__(self) -> str:
        inside = {"Discrete": self.sizes[:1], "MultiDiscrete": self.sizes}.get(
            self.kind, self.shape
        )
        return f"{self.kind}({', '.join(map(str, self.parts or inside))})"

    @cached_property
    def width(self) -> int:
        """The values in its flat form as an observation, where discrete values are one-hot."""
        if self.kind in ("Dict", "Tuple"):
            return sum(part.width for part in self.parts)
        return math.prod(self.shape) if self.kind in ("Box", "MultiBinary") else sum(self.sizes)

    @cached_property
    def extent(self) -> Doubles:
        """[2, width] The lowest and highest values of that form."""
        if self.parts:
            return np.concatenate([part.extent for part in self.parts], axis=1)
        ends = (self.limits or (self.low, self.high)) if self.kind == "Box" else (0, 1)
        return np.array([np.broadcast_to(each, self.width) for each in ends], float)

    @cached_property
    def has_units(self) -> Flags:
        """[width] Which of them come from a Box. The rest are 0 or 1."""
        if self.parts:
            return np.concatenate([part.has_units for part in self.parts])
        return np.full(self.width, self.kind == "Box")

    @cached_property
    def _plain(self) -> tuple[int, ...] | None:
        """The shape of an observation that needs only copying."""
        return self.shape if self.kind == "Box" else None

    @cached_property
    def picture(self) -> Picture | None:
        """A Box of two axes has one channel. With three, the shorter outer one is the channels."""
        match self.shape if self.kind == "Box" else ():
            case (height, width):
                return Picture(1, height, width, channels_first=True)
            case (first, middle, last) if first <= last:
                return Picture(first, middle, last, channels_first=True)
            case (first, middle, last):
                return Picture(last, first, middle, channels_first=False)
        return None

    @cached_property
    def continuous(self) -> int:
        return math.prod(self.shape) if self.kind == "Box" else 0

    @cached_property
    def bounded(self) -> bool:
        return self.kind != "Box" or all(abs(bound) < UNBOUNDED for bound in self.low + self.high)

    def flatten(self, value: Any, out: Array) -> None:
        """Write an observation into `out` [width]. ValueError says how it does not fit."""
        if (
            type(value) is np.ndarray
            and value.shape == out.shape == self._plain
            and value.dtype.kind == "f" == out.dtype.kind
        ):
            out[:] = value
            return
        if self.kind in ("Dict", "Tuple"):
            at = 0
            for key, part in zip(self.keys, self.parts, strict=True):
                try:
                    part.flatten(value[key], out[at : at + part.width])
                except LookupError, TypeError:
                    raise ValueError(f"has no part {key!r}") from None
                except ValueError as error:
                    raise ValueError(f"[{key!r}] {error}") from None
                at += part.width
            return
        array = np.asarray(value)
        if array.dtype.kind not in "biuf":
            raise ValueError(f"is a {type(value).__name__}, not numbers")
        if array.shape != self.shape and not array.size == 1 == math.prod(self.shape):
            raise ValueError(f"has shape {array.shape}, not {self.shape}")
        if out.dtype == np.uint8 != array.dtype and not np.isin(array, np.arange(256)).all():
            raise ValueError("holds values that are not bytes, as its space says they are")
        if self.kind in ("Box", "MultiBinary"):
            out[:] = array.ravel()
            return
        out[:], at = 0, 0
        for number, start, size in zip(
            array.ravel().tolist(), self.starts, self.sizes, strict=True
        ):
            if not (start <= number < start + size and number == int(number)):
                raise ValueError(
                    f"holds {number}, not a whole number from {start} to {start + size - 1}"
                )
            out[at + int(number) - start] = 1
            at += size

    @cached_property
    def scale(self) -> tuple[Doubles, Doubles, Doubles, Doubles]:
        """A Box's middle, half-width, low and high, each [continuous].

        Policies act in units of half-widths from the middle; with no bound, in the env's own units.
        """
        low, high = (np.broadcast_to(bound, self.continuous) for bound in (self.low, self.high))
        finite = (abs(low) < UNBOUNDED) & (abs(high) < UNBOUNDED)
        left, right = np.where(finite, low, -1), np.where(finite, high, 1)
        return np.clip((left + right) / 2, low, high), (right - left) / 2, low, high

    def action(self, continuous: Floats, choices: Floats) -> Any:
        """The env's action for a policy's: always within the bounds. Spare values are padding."""
        if self.kind == "Discrete":
            return self.starts[0] + int(choices[0])
        return self.actions(continuous, choices)

    def actions(self, continuous: Floats, choices: Floats) -> Array:
        """The same as an array, for any leading axes."""
        if self.kind == "Box":
            middle, half, low, high = self.scale
            values = np.minimum(np.maximum(middle + half * continuous[..., : len(half)], low), high)
            values = values if self.dtype.startswith("float") else values.round()
        else:
            values = choices[..., : len(self.sizes)].astype(np.int64) + self.starts
        shaped: Array = values.astype(self.dtype).reshape(values.shape[:-1] + self.shape)
        return shaped
