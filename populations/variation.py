"""SSNE's operators. Each changes `genomes` [members, size] in place."""

import numpy as np
from numpy.random import Generator

from mahrl.arrays import Floats, Ints
from mahrl.networks.dense import Dense
from mahrl.populations.settings import SSNESettings

LEAP_CHANCE, REDRAW_CHANCE = 0.05, 0.05  # for each mutated weight
LEAP_FACTOR = 100  # a leap's noise over the usual noise


def vary(genomes: Floats, network: Dense, settings: SSNESettings, rng: Generator) -> None:
    """Turn copies of the chosen parents into offspring."""
    blending, crossing, mutating = rng.random((3, len(genomes)))
    if settings.blend:
        blend(genomes, np.flatnonzero(blending < settings.blend), rng)
    for pair in np.flatnonzero(crossing[: len(genomes) // 2] < settings.crossover):
        swap_neurons(genomes[2 * pair], genomes[2 * pair + 1], network, rng)
    mutate(genomes, np.flatnonzero(mutating < settings.mutation), network, settings, rng)
    np.clip(genomes, -settings.clamp, settings.clamp, out=genomes)


def blend(genomes: Floats, rows: Ints, rng: Generator) -> None:
    """Move each of `rows` a random part of the way to another genome."""
    mates = (rows + rng.integers(1, max(len(genomes), 2), len(rows))) % len(genomes)
    genomes[rows] += rng.random((len(rows), 1), np.float32) * (genomes[mates] - genomes[rows])


def swap_neurons(first: Floats, second: Floats, network: Dense, rng: Generator) -> None:
    """Exchange up to half of two genomes' neurons, each with its weights and bias."""
    swapped = rng.random(sum(network.widths[1:])) < rng.random() / 2
    weights = swapped[network.neuron_of_weight]
    first[weights], second[weights] = second[weights], first[weights]


def mutate(
    genomes: Floats, rows: Ints, network: Dense, settings: SSNESettings, rng: Generator
) -> None:
    """Change from one weight up to `mutated_share` of each layer in each of `rows`."""
    sizes = np.array(network.layer_sizes)
    most = np.floor(settings.mutated_share * sizes).clip(min=settings.mutated_share > 0)
    counts = np.ceil(rng.random((len(rows), len(sizes))) * most).astype(np.int64).ravel()
    row, layer = np.divmod(np.arange(len(counts)), len(sizes))
    starts = (rows[row] * network.size + (sizes.cumsum() - sizes)[layer]).repeat(counts)
    place, kind = rng.random((2, len(starts)))
    chosen = starts + (place * sizes[layer].repeat(counts)).astype(np.int64)

    old = genomes.take(chosen)
    change = settings.mutation_scale * abs(old) * _noise(settings.noise, len(old), rng)
    new = old + np.where(kind < LEAP_CHANCE, LEAP_FACTOR * change, change)
    redrawn = np.flatnonzero(kind > 1 - REDRAW_CHANCE)
    bounds = network.initial_bounds[chosen[redrawn] % network.size]
    new[redrawn] = bounds * (2 * rng.random(len(redrawn)) - 1)
    genomes.put(chosen, new)


def _noise(shape: str, count: int, rng: Generator) -> np.ndarray:
    if shape == "gaussian":
        return rng.standard_normal(count)
    return rng.laplace(size=count) if shape == "laplace" else rng.uniform(-1, 1, count)
