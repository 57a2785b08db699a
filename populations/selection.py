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


def choose_elites(members: list[Member], count: int) -> list[int]:
    """The rows of `count` members: half the best by lineage score, the rest by fitness."""
    elites = [member.row for member in tools.selBest(members, (count + 1) // 2, "lineage")]
    taken = set(elites)
    rest = [member for member in members if member.row not in taken]
    return elites + [member.row for member in tools.selBest(rest, count - len(elites))]


def choose_anchors(
    members: list[Member], behaviour: Floats, kept: list[int], count: int
) -> list[int]:
    """Up to `count` rows from the better half, each the furthest in behaviour from all those kept.

    behaviour [members, ...]
    """
    taken, points = set(kept), behaviour.reshape(len(behaviour), -1)
    better_half = tools.selBest(members, len(members) // 2)
    candidates = [member.row for member in better_half if member.row not in taken]
    gaps = np.full(len(candidates), np.inf)
    anchors: list[int] = []
    newly_kept = kept
    for _ in range(min(count, len(candidates))):
        for row in newly_kept:
            gaps = np.minimum(gaps, abs(points[candidates] - points[row]).sum(axis=1))
        furthest = int(gaps.argmax())
        gaps[furthest] = -1
        newly_kept = [candidates[furthest]]
        anchors += newly_kept
    return anchors


def choose_parents(members: list[Member], count: int, size: int, rng: Generator) -> list[int]:
    """The rows of the winners of `count` tournaments of `size`."""
    with _seeded_like(rng):
        return [member.row for member in tools.selTournament(members, count, size)]


@contextmanager
def _seeded_like(rng: Generator) -> Iterator[None]:
    """DEAP draws from Python's global generator, which belongs to the user."""
    users_state = random.getstate()
    random.seed(rng.random())
    try:
        yield
    finally:
        random.setstate(users_state)
