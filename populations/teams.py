"""Forming teams from populations, and handing the teams' returns back to their members."""

from typing import Literal

import numpy as np
from numpy.random import Generator

from mahrl.arrays import Doubles, Ints

Reduction = Literal["max", "mean", "min"]


def aligned(members: int, populations: int, evals: int) -> Ints:
    """[evals * members, populations] Each team takes the same row of every population."""
    return np.tile(np.arange(members)[:, None], (evals, populations))


def shuffled(members: int, populations: int, evals: int, rng: Generator) -> Ints:
    """[evals * members, populations] Random teams, with each member in `evals` of them."""
    rounds = aligned(members, populations, evals).reshape(evals, members, populations)
    return rng.permuted(rounds, axis=1).reshape(-1, populations)


def member_fitness(teams: Ints, scores: Doubles, evals: int, reduction: Reduction) -> Doubles:
    """[populations, members, *] from `teams` [teams, populations] and their `scores` [teams, *]."""
    by_member = scores[teams.T.argsort(kind="stable")]
    by_member = by_member.reshape(teams.shape[1], -1, evals, scores.shape[1])
    fitness: Doubles = getattr(by_member, reduction)(axis=2)
    return fitness
