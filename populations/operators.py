"""SSNE's operators. Each changes flat genomes in place; `shapes` are their network's."""

import numpy as np
from numpy.random import Generator

from mahrl.core.arrays import Floats, Ints
from mahrl.system.compiled import kernel, subkernel

LEAP_CHANCE, REDRAW_CHANCE = 0.05, 0.05  # for each mutated weight
LEAP_FACTOR = 100  # a leap's noise over the usual noise
GAUSSIAN, LAPLACE, UNIFORM = range(3)

Mutation = tuple[float, float, float, int, float]  # share, scale, shift, noise, clamp


@kernel
def vary(
    genomes: Floats,
    shapes: Ints,
    chances: tuple[float, float, float],
    mutation: Mutation,
    rng: Generator,
) -> None:
    blending, crossing, mutating = chances
    for family in genomes:
        for i in range(len(family)):
            if rng.random() < blending:
                _blend(family[i], family[(i + 1) % len(family)], rng)
        for i in range(1, len(family), 2):
            if rng.random() < crossing:
                _swap_neurons(family[i - 1], family[i], shapes, rng)
        for genome in family:
            if rng.random() < mutating:
                _mutate(genome, shapes, mutation, rng)


@subkernel
def _blend(genome: Floats, mate: Floats, rng: Generator) -> None:
    """Move a random part of the way to `mate`."""
    part = np.float32(rng.random())
    for i in range(len(genome)):
        genome[i] += part * (mate[i] - genome[i])


@subkernel
def _swap_neurons(first: Floats, second: Floats, shapes: Ints, rng: Generator) -> None:
    """Exchange up to about half of the neurons, each with its weights and bias."""
    chance, start = rng.random() / 2, 0
    for layer in range(len(shapes)):
        neurons = shapes[layer, 1]
        end = start + (shapes[layer, 0] + 1) * neurons
        for neuron in range(neurons):
            if rng.random() < chance:
                for i in range(start + neuron, end, neurons):
                    first[i], second[i] = second[i], first[i]
        start = end


@subkernel
def _mutate(genome: Floats, shapes: Ints, mutation: Mutation, rng: Generator) -> None:
    """Change from one weight up to a share of each layer: most by noise, a few by a redraw."""
    (share, scale, shift, noise, clamp), start = mutation, 0
    for layer in range(len(shapes)):
        size = (shapes[layer, 0] + 1) * shapes[layer, 1]
        for _ in range(1 + int(rng.random() * int(share * size))):
            i, kind = start + int(rng.random() * size), rng.random()
            if kind < REDRAW_CHANCE:
                weight = (2 * rng.random() - 1) / np.sqrt(shapes[layer, 0])
            else:
                leap = LEAP_FACTOR if kind < REDRAW_CHANCE + LEAP_CHANCE else 1
                weight = genome[i] + leap * scale * abs(genome[i]) * _noise(noise, rng)
            genome[i] = min(max(weight, -clamp), clamp)
        start += size
    if shift:
        i = len(genome) - 1 - int(rng.random() * shapes[-1, 1])
        genome[i] = min(max(genome[i] + shift * _noise(noise, rng), -clamp), clamp)


@subkernel
def _noise(shape: int, rng: Generator) -> float:
    if shape == GAUSSIAN:
        return rng.standard_normal()
    return rng.laplace(0.0, 1.0) if shape == LAPLACE else 2 * rng.random() - 1
