"""Team formation: who plays with whom in a generation."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from mahrl.core.arrays import Ints
from mahrl.schema import Part


class Roster(NamedTuple):
    """Each population numbers its members from 0; then come its champion and its hall of fame."""

    populations: int
    members: int
    evals: int
    famous: int = 0  # in each hall of fame so far, the best first

    @property
    def champion(self) -> int:
        return self.members


class Formation(Part, ABC):
    KIND = "formation"

    def count(self, roster: Roster) -> int:
        """How many teams `form` makes, the same in every generation."""
        return roster.members * roster.evals

    @abstractmethod
    def form(self, roster: Roster, rng: Generator) -> Ints:
        """[teams, populations] Who plays for each population. Every member needs a team."""


class Shuffled(Formation):
    """Random teams, with each member in `evals` of them."""

    def form(self, roster: Roster, rng: Generator) -> Ints:
        rounds = np.empty((roster.evals, roster.members, roster.populations), np.int64)
        rounds[:] = np.arange(roster.members)[:, None]
        if roster.populations > 1:
            rounds = rng.permuted(rounds, axis=1)
        return rounds.reshape(-1, roster.populations)


class WithChampions(Shuffled):
    """Each member plays with the other populations' champions; further `evals` are shuffled."""

    def count(self, roster: Roster) -> int:
        return roster.members * (roster.populations + roster.evals - 1)

    def form(self, roster: Roster, rng: Generator) -> Ints:
        partners = np.full(
            (roster.populations, roster.members, roster.populations), roster.champion
        )
        others = super().form(roster._replace(evals=roster.evals - 1), rng)
        return np.concatenate([_each_member_beside(partners), others])


class WithTheFamous(Formation):
    """Each member plays in `evals` teams, with partners drawn from the other halls of fame."""

    def count(self, roster: Roster) -> int:
        return roster.members * roster.populations * roster.evals

    def form(self, roster: Roster, rng: Generator) -> Ints:
        shape = (roster.evals, roster.populations, 1, roster.populations)
        # All of a population meet the same partners. Champions stand in while the halls are empty.
        drawn = rng.integers(max(roster.famous, 1), size=shape) + bool(roster.famous)
        rounds = (roster.champion + drawn).repeat(roster.members, axis=2)
        return np.concatenate([_each_member_beside(partners) for partners in rounds])


def _each_member_beside(partners: Ints) -> Ints:
    """Teams from partners [populations, members, populations], which it changes."""
    each = np.arange(len(partners))
    partners[each, :, each] = np.arange(partners.shape[1])
    return partners.reshape(-1, len(partners))
