"""Variation: how copies of the chosen parents become offspring."""

from abc import ABC, abstractmethod
from typing import Literal

from mahrl.core.arrays import Floats
from mahrl.core.context import Context
from mahrl.core.schedule import Chance, Rate
from mahrl.networks.base import Network
from mahrl.schema import Part, Positive, Share, key


class Variation(Part, ABC):
    KIND = "variation"

    @abstractmethod
    def vary(self, genomes: Floats, network: Network, context: Context) -> None:
        """Change `genomes` [families, offspring, size] in place, drawing from `context.rng`.

        The genomes of a family can mate, and are in random order.
        """


class SSNE(Variation):
    """Swaps whole neurons, and mutates a few weights in proportion to their size."""

    crossover: Chance = key(0.1, "The chance that a pair of offspring swap whole neurons.")
    blend: Chance = key(0.0, "The chance that an offspring blends two parents' weights.")
    mutation: Chance = key(0.9, "The chance that an offspring is mutated.")
    mutated_share: Share = key(0.3, "The most of each layer's weights that a mutation changes.")
    mutation_scale: Rate = key(0.2, "The usual noise on a weight w is this times abs(w).")
    noise: Literal["gaussian", "laplace", "uniform"] = key("gaussian", "The shape of that noise.")
    output_shift: Rate = key(
        0.3, "A mutation also moves one output's bias by noise of this scale, to change a ranking."
    )
    clamp: Positive = key(2.0, "No mutation takes a weight's size past this.")

    def vary(self, genomes: Floats, network: Network, context: Context) -> None:
        from mahrl.populations.operators import vary

        noise, now = ("gaussian", "laplace", "uniform").index(self.noise), context.now
        sizes = (self.mutated_share, now(self.mutation_scale), now(self.output_shift))
        chances = (now(self.blend), now(self.crossover), now(self.mutation))
        vary(genomes, network.shapes, chances, (*sizes, noise, self.clamp), context.rng)
