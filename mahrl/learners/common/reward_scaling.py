"""Rewards as learners see them, whatever the domain's units. It needs no torch.

Tables hold columns [groups, steps, streams], and other arrays are [groups, ...].
"""

from typing import ClassVar

import numpy as np

from mahrl.core.arrays import Array, Doubles, Parameters, State
from mahrl.core.saved import Saved
from mahrl.jobs import Table
from mahrl.policies.scaling import Moments

REWARD_LIMIT = 10  # the most that one scaled reward may be
FIRST_STEPS = 1000  # in which a centre can still be given up


class RewardScaler(Saved):
    """This one leaves rewards as they are."""

    takes_bonuses = True  # whether bonuses join the rewards before they are scaled

    def add(self, streams: Table) -> None:
        """Take in the steps that follow on from those that it was last given."""

    def glimpse(self, streams: Table) -> None:
        """Take in other steps, which will be learned from too."""

    def __call__(self, rewards: Array, terminated: Array) -> Array:
        return rewards

    def scales(self) -> Array:
        """[groups] What a difference between rewards is multiplied by."""
        return np.ones(1, np.float32)

    def has_varied(self) -> Array:
        """[groups] False while every scaled reward is known to have been 0."""
        return np.ones(1, bool)

    def offsets(self, times: Array) -> Array:
        """What it takes from the return of a state that is so many steps into an episode."""
        return np.zeros(times.shape)

    def scaled_returns(self, returns: Array, times: Array) -> Array:
        scaled: Array = (returns - self.offsets(times)) * _along(self.scales(), returns)
        return scaled

    def raw_returns(self, scaled: Array, times: Array) -> Array:
        """In the domain's units."""
        return scaled / _along(self.scales(), scaled) + self.offsets(times)

    def learned(self) -> Parameters:
        return {}

    def set_learned(self, learned: Parameters) -> None:
        pass

    def state(self) -> State | None:  # type: ignore[override]
        return super().state() or None


class ReturnScaler(RewardScaler):
    """Divides rewards by the running standard deviation of the discounted return, and clips."""

    TINY_VARIANCE = 1e-8
    SAVED: ClassVar = {"moments": "_returns.array", "running": "_running"}

    def __init__(self, groups: int, gamma: float) -> None:
        self._returns, self._gamma = Moments(groups, 1), gamma
        self._running: Doubles = np.zeros((groups, 1))  # broadcasts to [groups, streams]

    def add(self, streams: Table) -> None:
        rewards, going_on = streams["rewards"], ~(streams["terminated"] | streams["truncated"])
        returns = np.empty(rewards.shape)
        for step in range(going_on.shape[1]):
            returns[:, step] = self._gamma * self._running + rewards[:, step]
            self._running = returns[:, step] * going_on[:, step]
        self._returns.add(_flat(returns)[..., None], _flat(streams["acted"]))

    def scales(self) -> Array:
        return np.float32((self._returns.array[2, :, 0] + self.TINY_VARIANCE) ** -0.5)  # type: ignore[return-value]

    def __call__(self, rewards: Array, terminated: Array) -> Array:
        scaled: Array = rewards * _along(self.scales(), rewards)
        return scaled.clip(-REWARD_LIMIT, REWARD_LIMIT)


class CentredScaler(ReturnScaler):
    """Takes a fixed centre from rewards, and divides them by a running deviation.

    The deviation is the discounted return's if `by_returns`, and else one reward's. The centre is
    the median of the first rewards. It changes no policy's rank while episodes are truncated, or
    all terminate at one step. Once they vary, a termination also pays the centre for all the steps
    that would have followed, which keeps the ranks again.
    """

    takes_bonuses = False
    SAVED: ClassVar = {"running": "_running"}

    def __init__(self, groups: int, gamma: float, by_returns: bool, centred: bool = True) -> None:
        super().__init__(groups, gamma)
        self._rewards, self._by_returns = Moments(groups, 1), by_returns
        self._centred = centred and gamma < 1
        self._horizon = 1 / (1 - gamma) if self._centred else 0.0
        # The centre; the lowest and highest reward; the earliest termination, or 0; the last step.
        self._marks = np.zeros((5, groups))
        self._settle()

    def add(self, streams: Table) -> None:
        self.glimpse(streams)
        if self._by_returns:
            centred = self._shifted(streams["rewards"], streams["terminated"]) * streams["acted"]
            super().add(streams | {"rewards": centred})
            self._settle()

    def glimpse(self, streams: Table) -> None:
        rewards, acted, times = (_flat(streams[k]) for k in ("rewards", "acted", "next_times"))
        centre, lowest, highest, earliest, last = self._marks
        count = self._rewards.array[0, :, 0]
        for group in np.flatnonzero((count == 0) & acted.any(axis=1)):
            lowest[group] = highest[group] = np.median(rewards[group, acted[group]])
            centre[group] = lowest[group] * self._centred
        np.minimum(lowest, rewards.min(axis=1, where=acted, initial=np.inf), out=lowest)
        np.maximum(highest, rewards.max(axis=1, where=acted, initial=-np.inf), out=highest)
        np.maximum(last, (times * acted).max(axis=1), out=last)
        ends = np.where(acted & _flat(streams["terminated"]), times, np.inf).min(axis=1)
        sooner = ends < np.where(earliest, earliest, np.inf)
        earliest[sooner] = ends[sooner]
        centre[(count < FIRST_STEPS) & (earliest > 0) & (earliest < last)] = 0
        self._rewards.add(rewards[..., None], acted)
        self._settle()

    def _settle(self) -> None:
        """A floor keeps a rare reward within the limit, where clipping would change the task."""
        centre, lowest, highest, earliest, last = self._marks
        varies = (earliest > 0) & (earliest < last)
        self._end = np.where((earliest > 0) & ~varies, earliest, np.inf)
        self._forgone = varies * centre * self._gamma * self._horizon
        if self._by_returns:
            count, _, variance = self._returns.array[..., 0]
            peak = np.max([highest - centre, centre - lowest, abs(self._forgone)], axis=0)
        else:  # where lengths vary, the offset is a part of the task, and so of its unit
            (count, mean, variance), zero = self._rewards.array[..., 0], centre * ~varies
            variance = variance + np.square(mean - zero)
            peak = np.maximum(highest - zero, zero - lowest)
        unit = np.maximum(np.sqrt(variance) * (count > 0), peak / REWARD_LIMIT)
        self._scales: Doubles = 1 / np.where(peak > 0, unit, np.where(centre, abs(centre), 1))

    def _shifted(self, rewards: Array, terminated: Array) -> Array:
        centre, forgone = (_along(each, rewards) for each in (self._marks[0], self._forgone))
        shifted: Array = rewards - centre - terminated * forgone
        return shifted

    def __call__(self, rewards: Array, terminated: Array) -> Array:
        return self._shifted(rewards, terminated) * _along(self._scales, rewards)

    def scales(self) -> Array:
        return self._scales

    def has_varied(self) -> Array:
        centre, lowest, highest, *_ = self._marks
        varied: Array = (lowest != centre) | (highest != centre) | (self._forgone != 0)
        return varied

    def offsets(self, times: Array) -> Array:
        beyond = self._gamma ** (_along(self._end, times) - times).clip(min=0)
        offsets: Array = _along(self._marks[0], times) * self._horizon * (1 - beyond)
        return offsets

    def learned(self) -> Parameters:
        """ "reward_units" [groups, *] give critics' values their meaning, so they go with those."""
        rows = self._rewards.array[..., 0], self._returns.array[..., 0], self._marks
        return {"reward_units": np.concatenate(rows).T.copy()}  # type: ignore[dict-item]

    def set_learned(self, learned: Parameters) -> None:
        rewards, returns, self._marks = np.split(learned["reward_units"].T.astype(float), [3, 6])
        self._rewards.array, self._returns.array = rewards[..., None], returns[..., None]
        self._settle()


def _flat(column: Array) -> Array:
    return column.reshape(len(column), -1)


def _along(each: Array, array: Array) -> Array:
    """[groups, 1, ...], to broadcast against the array."""
    return each.reshape(-1, *[1] * (array.ndim - 1))
