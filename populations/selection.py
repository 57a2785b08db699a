"""Who survives and who breeds. DEAP ranks the members, as small handles."""

from typing import NamedTuple

import numpy as np
from deap import tools
from numpy.random import Generator

from mahrl.core.arrays import Doubles, Floats, Ints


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


def parents(fitness: Doubles, count: int, size: int, rng: Generator) -> Ints:
    """[populations, count] The winners of tournaments of `size`, by fitness [populations, *, 2]."""
    each = np.arange(len(fitness))[:, None]
    entrants = rng.integers(fitness.shape[1], size=(len(fitness), count, size))
    # Complex numbers compare by their first part, then by their second.
    winners = (
        np.ascontiguousarray(fitness).view(complex)[each[..., None], entrants, 0].argmax(axis=2)
    )
    rows: Ints = entrants[each, np.arange(count), winners]
    return rows
