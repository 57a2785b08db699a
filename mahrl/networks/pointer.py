"""A network that scores each of several options by that option's own features."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mahrl.networks.base import Network, Parts, Values
from mahrl.networks.dense import Dense


@dataclass(frozen=True)
class Pointer(Network):
    """Its inputs are a context, then a row of `options` values for each feature.

    From the context, `inner` gives a score for each option and a weight for each feature. What it
    learns of a feature thus holds for all options (Vinyals et al. 2015). With no `priors`, it is
    just `inner`, blind to the features.
    """

    inner: Network
    context: int
    options: int
    priors: tuple[float, ...] = ()  # added to the features' weights

    @property
    def memory_size(self) -> int:  # type: ignore[override]
        return self.inner.memory_size

    @property
    def parts(self) -> Sequence[Dense]:
        return self.inner.parts

    @property
    def outputs(self) -> int:
        return self.options

    def __call__(
        self, parts: Parts[Values], inputs: Values, memory: Values, xp: Any
    ) -> tuple[Values, Values]:
        given, memory = self.inner(parts, inputs[..., : self.context], memory, xp)
        scores, count = given[..., : self.options], self.options
        for i, prior in enumerate(self.priors):
            weight, first = given[..., count + i : count + i + 1], self.context + i * count
            scores = scores + (weight + prior) * inputs[..., first : first + count]
        return scores, memory
