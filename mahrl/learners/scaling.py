"""Running statistics that normalise observations and rewards. They need no torch."""

import numpy as np

from mahrl.arrays import Array, Doubles, Flags, Floats, Parameters, State
from mahrl.groups import Groups
from mahrl.jobs import Result, Table
from mahrl.optimizer import Optimizer

REWARD_LIMIT = 10  # standard deviations of the return
_TINY_VARIANCE = 1e-8


class Moments:
    """The count, mean and variance of each group's values, as one array [3, groups, size]."""

    def __init__(self, groups: int, size: int) -> None:
        self.array: Doubles = np.zeros((3, groups, size))
        self.array[2] = 1

    def add(self, values: Array, counted: Flags) -> None:
        """Take in values [groups, rows, size], where `counted` [groups, rows] is true."""
        count, mean, variance = self.array
        weights = counted[..., None]
        total = count + weights.sum(axis=1)
        divisor = np.maximum(total, 1)
        offsets = (values - mean[:, None]) * weights
        shift = offsets.sum(axis=1) / divisor
        spread = (count * variance + np.square(offsets).sum(axis=1)) / divisor - shift**2
        self.array = np.array([total, mean + shift, np.where(total, spread.clip(min=0), 1)])

    def scaler(self) -> Floats:
        """[2, groups, size] Means, then reciprocals of standard deviations."""
        _, mean, variance = self.array
        return np.array([mean, (variance + _TINY_VARIANCE) ** -0.5], np.float32)

    def adopt(self, count: Array, scaler: Floats) -> None:
        """Take on the moments behind another's `scaler`. One group's may serve for all."""
        self.array[0], self.array[1] = count, scaler[0]
        self.array[2] = (scaler[1].astype(float) ** -2 - _TINY_VARIANCE).clip(min=0)


class Extents(Moments):
    """The middle and half-width of values, for mean and deviation. It heeds so many `batches`."""

    def __init__(self, groups: int, size: int, batches: int) -> None:
        super().__init__(groups, size)
        self._batches, self.array[2] = batches, -1  # until a value is known

    def fix(self, group: int, limits: Doubles) -> None:
        """`limits` [2, at most size] are the lows and the highs."""
        low, high = limits
        self.array[1:, group, : len(low)] = (low + high) / 2, np.square((high - low) / 2)

    def add(self, values: Array, counted: Flags) -> None:
        for group, (own, rows) in enumerate(zip(values, counted, strict=True)):
            count, middle, square = self.array[:, group]
            if count[0] < self._batches and rows.any():
                ends = [middle - square**0.5, middle + square**0.5] if square[0] >= 0 else []
                seen = np.vstack([own[rows], *ends])
                self.fix(group, np.array([seen.min(axis=0), seen.max(axis=0)], float))
        self.array[0] = np.minimum(self.array[0] + 1, self._batches)

    def adopt(self, count: Array, scaler: Floats) -> None:
        self.array[0], self.array[1], self.array[2] = (
            count,
            scaler[0],
            scaler[1].astype(float) ** -2,
        )

    def scaler(self) -> Floats:
        """A range of no width is widened to 1 on each side."""
        _, middle, square = self.array
        return np.array(
            [middle, np.where(square > _TINY_VARIANCE**2, square, 1) ** -0.5], np.float32
        )


class ObservationScaler(Optimizer):
    """Provides "scaler" [1, 2, agents, size].

    It must be told after any learner that uses it, which then sees what the actors saw.
    """

    def __init__(self, groups: Groups, size: int, moments: Moments | None = None) -> None:
        self._groups, self.moments = groups, moments or Moments(len(groups), size)

    def champion(self) -> Parameters:
        return {"scaler": self.moments.scaler()[None, :, self._groups.of_agent]}

    def tell(self, result: Result) -> None:
        if result.transitions:
            self.add(result.transitions)

    def add(self, transitions: Table) -> None:
        groups = self._groups
        seen = groups.stack(transitions["observations"], 1)
        acted = groups.stack(transitions["acted"], 1) & groups.filled[:, None]
        self.moments.add(
            seen.reshape(len(groups), -1, seen.shape[3]), acted.reshape(len(groups), -1)
        )

    def learned(self) -> Parameters:
        return {"moments": self.moments.array}  # type: ignore[dict-item]

    def set_learned(self, learned: Parameters) -> None:
        self.moments.array = learned["moments"].astype(np.float64)


class RewardScaler:
    """Divides rewards by the running standard deviation of the discounted return."""

    def __init__(self, groups: int, gamma: float) -> None:
        self._moments, self._gamma = Moments(groups, 1), gamma
        self._running: Doubles = np.zeros((groups, 1))  # broadcasts to [groups, streams]

    def add(self, streams: Table) -> None:
        """Take in a segment's columns [groups, steps, streams]."""
        returns, going_on = (
            np.empty(streams["rewards"].shape),
            ~(streams["terminated"] | streams["truncated"]),
        )
        for step in range(going_on.shape[1]):
            returns[:, step] = self._gamma * self._running + streams["rewards"][:, step]
            self._running = returns[:, step] * going_on[:, step]
        self._moments.add(
            returns.reshape(len(returns), -1, 1), streams["acted"].reshape(len(returns), -1)
        )

    def scales(self) -> Floats:
        """[groups]"""
        return self._moments.scaler()[1, :, 0]

    def __call__(self, rewards: Array) -> Array:
        """For rewards [groups, *, *]."""
        scaled: Array = rewards * self.scales()[:, None, None]
        return scaled.clip(-REWARD_LIMIT, REWARD_LIMIT)

    def state(self) -> State:
        return {"moments": self._moments.array, "running": self._running}

    def load(self, state: State) -> None:
        self._moments.array, self._running = state["moments"], state["running"]
