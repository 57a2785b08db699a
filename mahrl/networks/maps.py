"""Networks that read a map and score each of its cells. Their weights fit a map of any size."""

from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import add
from typing import Any, Literal

import numpy as np

from mahrl.core.arrays import Floats, Parameters
from mahrl.core.spaces import Picture
from mahrl.networks.base import OUTPUT_GAIN, Network, Parts, Staged, Values
from mahrl.networks.convolution import Convolution
from mahrl.networks.dense import Dense

Sharing = Literal["none", "within", "between", "both"]
DropPath = Literal["none", "local", "global", "mixed"]


@dataclass(frozen=True)
class FullyConvolutional(Staged):
    """A 1x1 embedding, padded 3x3 convolutions, and a 1x1 head for each tool.

    If it is `valued`, one more convolution halves the maps until they are 1x1, for a last output.
    """

    picture: Picture
    channels: int
    tools: int
    valued: bool
    convolutions: int  # with weights of their own

    @cached_property
    def _halvings(self) -> list[Convolution]:
        maps = Picture(self.channels, self.picture.height, self.picture.width, False)
        layers: list[Convolution] = []
        while not layers or maps.height * maps.width > 1:
            layers.append(Convolution.over(maps, self.channels, 3, 2, padding=1))
            maps = layers[-1].maps
        return layers

    @cached_property
    def parts(self) -> tuple[Dense, ...]:
        embedding = Convolution.over(self.picture, self.channels, 1, 1)
        inner = Convolution.over(embedding.maps, self.channels, 3, 1, padding=1)
        head = Convolution.over(embedding.maps, 1, 1, 1, rectified=False)
        value = (self._halvings[0], Dense((self.channels, 1))) if self.valued else ()
        return (embedding, *[inner] * self.convolutions, *[head] * self.tools, *value)

    @property
    def forms(self) -> list[tuple[Dense, int]]:
        later = self._halvings[1:] if self.valued else []
        return [*super().forms, *((each, len(self.parts) - 2) for each in later)]

    @property
    def outputs(self) -> int:
        return self.tools * self.picture.height * self.picture.width + self.valued

    @property
    def layer_names(self) -> list[str]:
        names = ["embedding", *(f"conv{i + 1}" for i in range(self.convolutions))]
        return names + ["output"] * (len(self.parts) - len(names))

    def encode(self, parts: Parts[Values], inputs: Values, xp: Any) -> Values:
        first_head, count = 1 + self.convolutions, len(self.parts)
        maps = self._trunk(parts[1:first_head], parts[0](inputs))
        outputs = [head(maps) for head in parts[first_head : first_head + self.tools]]
        if self.valued:
            for layer in (parts[count - 2], *parts[count:], parts[count - 1]):
                maps = layer(maps)
            outputs.append(maps)
        joined: Values = xp.concatenate(outputs, axis=-1)
        return joined

    def _trunk(self, convolutions: Parts[Values], maps: Values) -> Values:
        for convolve in convolutions:
            maps = convolve(maps)
        return maps

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """The 3x3 convolutions start as the identity, and the halving as a mean of 2x2 cells."""
        weights, same = super().draw(count, rng), np.eye(self.channels, dtype=np.float32)
        embedding, *layers = self.layers(weights)
        embedding[:, -1] = abs(embedding[:, -1])  # at exactly 0, an empty cell has no gradient
        for layer in layers[: self.convolutions]:
            layer[:] = 0
            layer[:, :-1] = np.kron(np.eye(9)[:, 4:5], same)
        for layer in layers[self.convolutions :]:
            layer *= OUTPUT_GAIN
        if self.valued:
            layers[-2][:, :-1] = np.kron(np.outer([0, 0.5, 0.5], [0, 0.5, 0.5]).reshape(9, 1), same)
        return weights

    def draw_flat(self, count: int, rng: np.random.Generator) -> Floats:
        return self.draw(count, rng)


@dataclass(frozen=True)
class Fractal(FullyConvolutional):
    """Larsson et al. 2017. Column c is 2^c convolutions deep, and a join is its columns' mean.

    Its sites are numbered column after column, so the two that run beside site i are 2i + 1 and
    2i + 2.
    """

    convolutions: int = field(init=False)
    levels: int
    sharing: Sharing = "none"
    drop_path: DropPath = "none"
    drop_chance: float = 0.0
    dropped: frozenset[int] = frozenset()  # sites

    def __post_init__(self) -> None:
        object.__setattr__(self, "convolutions", self._used_at(self.sites - 1) + 1)

    @property
    def sites(self) -> int:
        return int(2**self.levels - 1)

    @property
    def activations(self) -> int:
        return super().activations + (self.sites - self.convolutions) * self.parts[1].activations

    def _used_at(self, site: int) -> int:
        """The number of a site's convolution."""
        column, depth = _place_of(site)
        return {"none": site, "within": column, "between": depth, "both": 0}[self.sharing]

    def _trunk(self, convolutions: Parts[Values], maps: Values) -> Values:
        def ends(site: int, inputs: Values) -> list[Values]:
            """The outputs of the site, and of the deeper columns that end beside it."""
            if site >= self.sites:
                return []
            own = [] if site in self.dropped else [convolutions[self._used_at(site)](inputs)]
            halfway = ends(2 * site + 1, inputs)
            return own + (ends(2 * site + 2, _mean(halfway)) if halfway else [])

        return _mean(ends(0, maps))

    def _column(self, number: int) -> Floats:
        """[1, sites] 1 for those in it."""
        return np.array([[_place_of(i)[0] == number for i in range(self.sites)]], np.float32)

    def columns(self) -> dict[str, Parameters]:
        return {f"column_{c}": {"paths": self._column(c)} for c in range(self.levels)}

    def draw_paths(self, rng: np.random.Generator) -> Parameters:
        if self.drop_path == "none":
            return {}
        paths = self._column(int(rng.integers(self.levels)))
        if self.drop_path == "local" or (self.drop_path == "mixed" and rng.random() < 0.5):
            paths[rng.random(paths.shape) >= self.drop_chance] = 1
        return {"paths": paths}

    def along(self, parameters: Parameters) -> Network:
        if "paths" not in parameters:
            return self
        return replace(self, dropped=frozenset(np.flatnonzero(parameters["paths"] == 0).tolist()))

    def grown_from(self, smaller: Fractal, theirs: Floats, fresh: Floats) -> Floats:
        """[..., size] The smaller net is the first half of the deep branch; the rest is `fresh`."""
        weights = fresh.copy()
        old, new = smaller.split(theirs), self.split(weights)
        pairs = [(0, 0), *((-i, -i) for i in range(1, len(new) - self.convolutions))]
        for site in range(smaller.sites):
            column, depth = _place_of(site)
            here = 2 ** (column + 1) - 1 + depth
            pairs.append((1 + self._used_at(here), 1 + smaller._used_at(site)))
        for target, source in pairs:
            new[target][:] = old[source]
        return weights


def _place_of(site: int) -> tuple[int, int]:
    """Its column, and how many of that column's convolutions come before it."""
    column = (site + 1).bit_length() - 1
    return column, site + 1 - 2**column


def _mean(values: list[Values]) -> Values:
    mean: Values = values[0] if len(values) == 1 else reduce(add, values) * (1 / len(values))
    return mean
