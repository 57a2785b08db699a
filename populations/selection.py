"""Who survives and who breeds. DEAP does the choosing, on small handles."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from deap import tools
from numpy.random import Generator

from mahrl.arrays import Floats


class Member(NamedTuple):
    """A row of a population. Each score is (return, discounted return); the second breaks ties."""

    row: int
    fitness: list[float]
    lineage: list[float]


def elites(members: list[Member], count: int) -> list[int]:
    """The rows of `count` members: half the best by lineage score, the rest by fitness."""
    rows = [member.row for member in tools.selBest(members, (count + 1) // 2, "lineage")]
    return rows + _best_of_the_rest(members, rows, count - len(rows))


def _best_of_the_rest(members: list[Member], kept: list[int], count: int) -> list[int]:
    taken = set(kept)
    rest = [member for member in members if member.row not in taken]
    return [member.row for member in tools.selBest(rest, count)]


def anchors(members: list[Member], behaviour: Floats, kept: list[int], count: int) -> list[int]:
    """`count` rows from the better half of the rest, each as unlike all those kept as can be.

    behaviour [members, ...]
    """
    candidates = _best_of_the_rest(members, kept, max((len(members) - len(kept)) // 2, count))
    points = behaviour.reshape(len(behaviour), -1)
    gaps = np.full(len(candidates), np.inf)
    chosen: list[int] = []
    for _ in range(count):
        for row in chosen[-1:] or kept:
            gaps = np.minimum(gaps, abs(points[candidates] - points[row]).sum(axis=1))
        furthest = int(gaps.argmax())
        gaps[furthest] = -1
        chosen.append(candidates[furthest])
    return chosen


def parents(members: list[Member], count: int, size: int) -> list[int]:
    """The rows of the winners of `count` tournaments of `size`. Call it under `seeded_like`."""
    return [member.row for member in tools.selTournament(members, count, size)]


@contextmanager
def seeded_like(rng: Generator) -> Iterator[None]:
    """DEAP draws from Python's global generator, which belongs to the user."""
    users_state = random.getstate()
    random.seed(rng.random())
    try:
        yield
    finally:
        random.setstate(users_state)
