"""Finds skills worth learning, from how the observed values have changed so far."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from mahrl.core.arrays import Flags, Floats, Ints
from mahrl.policies.discovered import progress

Aim = tuple[int, int, int, int, int]

MOST_VALUES = 64  # of a wide observation, only the slowest to change are looked at
RESTLESS = 0.7  # white noise has a pace of 1
RARE = 0.03  # the share of steps in which a value changes, if its change is an event
ALIKE = 0.9  # the correlation of two skills' rewards at which one of them will do
AT_THE_ENDS = 0.65  # a value that is so often at its lowest or highest is no coordinate
AS_ONE = 0.8  # the correlation of two values' changes, if both lie along one axis
STEERED = 0.3  # the share of the variance of a value's changes that actions explain


def discover(aims: Ints, before: Floats, actions: Floats, after: Floats) -> None:
    """Fill empty rows of `aims` [slots, 5], from steps [rows, *].

    The last quarter of the slots waits for events, as a later stage shows only once reached.
    """
    filled = int(aims.any(axis=1).sum())
    values = _Values(before, actions, after)
    events, others = list(values.events()), [*values.approaches(), *values.shifts()]
    spare = len(aims) // 4
    candidates = np.array([*aims[:filled].tolist(), *events[:spare], *others], int).reshape(-1, 5)
    rewards = progress(candidates, before, after)
    rewards /= np.linalg.norm(rewards, axis=1, keepdims=True) + 1e-30
    alike, kept = rewards @ rewards.T > ALIKE, list(range(filled))
    for number in range(filled, len(candidates)):
        room = len(aims) - spare * (number >= len(candidates) - len(others))
        if len(kept) < room and not alike[number, kept].any():
            kept.append(number)
    aims[: len(kept)] = candidates[kept]


class _Values:
    """What is known of each observed value. Places count from 1, as in an aim."""

    def __init__(self, before: Floats, actions: Floats, after: Floats) -> None:
        changes = after - before
        self._changes, self._mean, self._spread = changes, after.mean(axis=0), after.std(axis=0)
        self._varies = changes.std(axis=0) > 1e-3 * abs(changes.mean(axis=0))  # a clock does not
        pace = np.square(changes).mean(axis=0) / (before.var(axis=0) + self._spread**2 + 1e-30)
        self._is_rare = np.count_nonzero(changes, axis=0) < RARE * len(changes)
        usable = np.flatnonzero(self._varies & (pace < RESTLESS))
        self._slowest = usable[pace[usable].argsort(kind="stable")][:MOST_VALUES]
        self._moves = np.isin(np.arange(len(pace)), self._slowest) & ~self._is_rare
        causes = np.column_stack([actions, np.ones(len(actions))])
        effects = changes[:, self._moves]
        unexplained = (effects - causes @ np.linalg.lstsq(causes, effects)[0]).var(axis=0)
        self._is_steered = np.zeros(len(pace), bool)
        self._is_steered[self._moves] = unexplained < (1 - STEERED) * effects.var(axis=0)
        low, high = after.min(axis=0), after.max(axis=0)
        self._is_spread = ((after == low) | (after == high)).mean(axis=0) < AT_THE_ENDS
        self._reaches_zero = (low < self._spread) & (high > -self._spread)

    def events(self) -> Iterator[Aim]:
        """Make a value change that seldom does."""
        for i in self._slowest[self._is_rare[self._slowest]].tolist():
            yield (i + 1, 0, 0, 0, 0) if self._changes[:, i].sum() >= 0 else (0, i + 1, 0, 0, 0)

    def approaches(self) -> Iterator[Aim]:
        """Bring an offset to 0, or the agent's own place to another. Both are adjacent values."""
        for i, j in self._vectors(self._moves & self._is_spread):
            if self._reaches_zero[i] and (j < 0 or self._reaches_zero[j]):
                yield i + 1, 0, j + 1, 0, 1
        owns = [(i, j) for i, j in self._vectors(self._is_steered & self._is_spread) if j >= 0]
        for i, j in owns[:1]:
            is_place = (self._is_like(i) | self._is_like(j)) & ~self._is_steered & self._is_spread
            for other, its_next in self._vectors(is_place):
                if its_next >= 0:
                    yield i + 1, other + 1, j + 1, its_next + 1, 1

    def shifts(self) -> Iterator[Aim]:
        """Raise a value, or lower it."""
        moving = sorted(np.flatnonzero(self._moves).tolist(), key=lambda i: ~self._is_steered[i])
        yield from ((i + 1, 0, 0, 0, 0) for i in moving)
        yield from ((0, i + 1, 0, 0, 0) for i in moving)

    def _is_like(self, i: int) -> Flags:
        near = abs(self._mean - self._mean[i]) < self._spread[i]
        alike: Flags = near & (abs(self._spread - self._spread[i]) < self._spread[i] / 2)
        return alike

    def _vectors(self, flags: Flags) -> Iterator[tuple[int, int]]:
        """The neighbouring pairs in each run of flagged values; or single values, with -1."""
        for is_flagged, group in groupby(range(len(flags)), flags.__getitem__):
            run = list(group) * bool(is_flagged)
            starts = run[: -1 : 2 - len(run) % 2]
            pairs = [(i, i + 1) for i in starts if not self._move_as_one(i, i + 1)]
            yield from pairs
            if 2 * len(pairs) <= len(starts):  # the world seems to be a line
                yield from ((i, -1) for i in run)

    def _move_as_one(self, i: int, j: int) -> bool:
        one, other = (each - each.mean() for each in self._changes[:, [i, j]].T)
        return bool(abs(one @ other) > AS_ONE * np.linalg.norm(one) * np.linalg.norm(other))
