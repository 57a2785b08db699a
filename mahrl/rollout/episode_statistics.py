"""Adds up each episode's rewards, and keeps the totals of those that end."""

import numpy as np

from mahrl.core.arrays import Doubles, Ints
from mahrl.core.scores import SUMMED
from mahrl.domains.base import Domain
from mahrl.errors import RunError
from mahrl.groups import Groups
from mahrl.jobs import Result, Table, join_sparse
from mahrl.system.compiled import kernel


class EpisodeStatistics:
    def __init__(self, domain: Domain) -> None:
        self._domain = domain
        self._sides = Groups.of_sides(domain.spec) if len(set(domain.spec.sides)) > 1 else None
        self.totals = np.zeros((2, *domain.rewards.shape))  # plain, then discounted
        self._closed: list[tuple[Ints, Doubles, Ints, Table]] = []
        self._by_side: list[Doubles] = []

    def add(self, weight: float) -> None:
        """Count the latest step's rewards, at `weight` in the discounted total."""
        _add(self._domain.rewards, weight, self.totals)

    def close(self, episodes: Ints) -> None:
        domain, totals = self._domain, self.totals[:, episodes]
        if not np.isfinite(totals).all():
            _, episode, agent = np.argwhere(~np.isfinite(totals))[0]
            name, value = domain.spec.agents[agent], totals[0, episode, agent]
            raise RunError(f"non-finite fitness: {name}'s return is {value}")
        means = totals.sum(axis=2) / domain.took_part[episodes].sum(axis=1)
        metrics = {name: column[episodes] for name, column in domain.metrics().items()}
        if sides := self._sides:
            took_part, seats = domain.took_part[episodes], np.eye(len(sides))[sides.of_agent]
            self._by_side.append(totals @ seats / (took_part @ seats).clip(min=1))
            names = [f"return/{name}" for name in (*domain.spec.agents, *sides.names)]
            columns = [*np.where(took_part, totals[0], np.nan).T, *self._by_side[-1][0].T]
            metrics |= zip(names, columns, strict=True)
        elif totals.shape[2] > 1:
            metrics.setdefault(SUMMED, totals[0].sum(axis=1))
        self._closed.append((episodes, means, domain.times[episodes], metrics))
        self.totals[:, episodes] = 0

    def result(self, frames: int, transitions: Table, carry: Table) -> Result:
        """With the closed episodes in the order of their places in the batch, then of time."""
        if not self._closed:
            return Result(np.zeros(0), np.zeros(0), np.arange(0), frames, {}, transitions, carry)
        places, means, lengths, tables = zip(*self._closed, strict=True)
        order = np.concatenate(places).argsort(kind="stable")
        returns, discounted = np.concatenate(means, axis=1)[:, order]
        metrics = join_sparse(list(zip(tables, map(len, places), strict=True)))
        metrics = {name: column[order] for name, column in metrics.items()}
        by_side = np.concatenate(self._by_side, axis=1)[:, order] if self._sides else None
        scored = returns, discounted, np.concatenate(lengths)[order]
        return Result(*scored, frames, metrics, transitions, carry, by_side=by_side)


@kernel
def _add(rewards: Doubles, weight: float, totals: Doubles) -> None:
    plain, discounted = totals[0].reshape(-1), totals[1].reshape(-1)
    for i, reward in enumerate(rewards.reshape(-1)):
        plain[i] += reward
        discounted[i] += weight * reward
