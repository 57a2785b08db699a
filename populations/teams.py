"""Forming teams from populations, and handing the teams' returns back to their members."""

from typing import Literal

import numpy as np
from numpy.random import Generator

from mahrl.arrays import Doubles, Ints

Reduction = Literal["max", "mean", "min"]


def shuffled(members: int, populations: int, evals: int, aligned: int, rng: Generator) -> Ints:
    """[evals * members, populations] Random teams, with each member in `evals` of them.

    The first `aligned` rows are not shuffled: each plays with the same row of every population.
    """
    rounds = np.empty((evals, members, populations), np.int64)
    rounds[:] = np.arange(members)[:, None]
    rounds[:, aligned:] = rng.permuted(rounds[:, aligned:], axis=1)
    return rounds.reshape(-1, populations)


def member_fitness(teams: Ints, scores: Doubles, evals: int, reduction: Reduction) -> Doubles:
    """[populations, members, *] from `teams` [teams, populations] and their `scores` [teams, *]."""
    by_member = scores[teams.T.argsort(kind="stable")]
    by_member = by_member.reshape(teams.shape[1], -1, evals, scores.shape[1])
    fitness: Doubles = getattr(by_member, reduction)(axis=2)
    return fitness
