"""Convolutions, and the network that puts them before any other."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from mahrl.core.arrays import Ints
from mahrl.core.spaces import Picture
from mahrl.networks.base import Network, Parts, Staged, Values
from mahrl.networks.dense import Dense


@dataclass(frozen=True)
class Convolution(Dense):
    """One dense layer over each square patch of a flat picture.

    A patch's values keep the picture's own order. The output has its channels last.
    """

    picture: Picture = field(kw_only=True)
    side: int = field(kw_only=True)
    stride: int = field(kw_only=True)
    padding: int = field(kw_only=True, default=0)  # of zeros, on every side
    rectified: bool = field(kw_only=True, default=True)

    @classmethod
    def over(
        cls, picture: Picture, filters: int, side: int, stride: int, **more: Any
    ) -> Convolution:
        widths = side * side * picture.channels, filters
        return cls(widths, picture=picture, side=side, stride=stride, **more)

    @cached_property
    def padded(self) -> Picture:
        picture, border = self.picture, 2 * self.padding
        return picture._replace(height=picture.height + border, width=picture.width + border)

    @cached_property
    def maps(self) -> Picture:
        lengths = self.padded.height, self.padded.width
        height, width = ((each - self.side) // self.stride + 1 for each in lengths)
        return Picture(self.widths[1], height, width, channels_first=False)

    @property
    def patch(self) -> Picture:
        return self.picture._replace(height=self.side, width=self.side)

    @property
    def inputs(self) -> int:
        return self.picture.size

    @property
    def outputs(self) -> int:
        return self.maps.size

    @property
    def activations(self) -> int:
        return self.inputs + self.outputs

    @cached_property
    def lines(self) -> tuple[Ints, int]:
        """Where the picture's unbroken lines start in the padded one, and that one's size."""
        padded, edge = self.padded, self.padding
        starts = padded.planes(np.arange(padded.size))[:, edge : padded.height - edge, edge]
        return (starts if padded.channels_first else starts[0]).flatten(), padded.size

    @cached_property
    def patches(self) -> tuple[Ints, Ints, int]:
        """In the padded picture: each patch's start, its runs' starts from there, their length."""
        picture, side = self.padded, self.side
        places = picture.planes(np.arange(picture.size))
        corners = places[0, :: self.stride, :: self.stride][: self.maps.height, : self.maps.width]
        if picture.channels_first:
            return corners.flatten(), places[:, :side, 0].flatten(), side
        return corners.flatten(), places[0, :side, 0].flatten(), side * picture.channels

    def describe(self) -> list[str]:
        order = "first" if self.picture.channels_first else "last"
        filters = f"{self.widths[1]} filters of {self.side}x{self.side} at stride {self.stride}"
        return [f"{filters} on {self.picture.channels} channels that come {order}"]


@dataclass(frozen=True)
class Convolutional(Staged):
    """Inputs start with the picture. Any after it join the last maps as the head's inputs."""

    convolutions: tuple[Convolution, ...]
    head: Network
    extra_inputs: int

    @cached_property
    def parts(self) -> tuple[Dense, ...]:
        return (*self.convolutions, *self.head.parts)

    @property
    def memory_size(self) -> int:  # type: ignore[override]
        return self.head.memory_size

    @property
    def layer_names(self) -> list[str]:
        return [f"conv{i + 1}" for i in range(len(self.convolutions))] + self.head.layer_names

    def encode(self, parts: Parts[Values], inputs: Values, xp: Any) -> Values:
        size, count = self.convolutions[0].inputs, len(self.convolutions)
        maps = inputs[..., :size]
        for convolve in parts[:count]:
            maps = convolve(maps)
        if self.extra_inputs:
            maps = xp.concatenate([maps, inputs[..., size:]], axis=-1)
        encoded: Values = self.head.encode(parts[count:], maps, xp)
        return encoded

    def recur(
        self, parts: Parts[Values], encoded: Values, memory: Values, xp: Any
    ) -> tuple[Values, Values]:
        return self.head.recur(parts[len(self.convolutions) :], encoded, memory, xp)
