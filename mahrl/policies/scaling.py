"""Running statistics that normalise observations. They need no torch."""

import numpy as np

from mahrl.core.arrays import Array, Doubles, Flags, Floats, Parameters
from mahrl.core.spaces import Picture
from mahrl.core.spec import Spec
from mahrl.groups import Groups
from mahrl.jobs import Result, Table
from mahrl.optimizer import Optimizer

ROUNDING = 1e-7  # a deviation below this share of the mean is only float32's rounding
LEAST_DEVIATION = 1e-30  # float32 could not hold the reciprocal of much less
VALUES_AT_ONCE = 2**21


class Moments:
    """The count, mean and variance of each group's values, as one array [3, groups, size]."""

    def __init__(self, groups: int, size: int) -> None:
        self.array: Doubles = np.zeros((3, groups, size))
        self.array[2] = 1

    def add(self, values: Array, counted: Flags) -> None:
        """Take in values [groups, rows, size], where `counted` [groups, rows, ...] is true."""
        count, mean, variance = self.array
        weights = np.atleast_3d(counted)
        total = count + weights.sum(axis=1)
        divisor = np.maximum(total, 1)
        offsets = (values - mean[:, None]) * weights
        shift = offsets.sum(axis=1) / divisor
        if not count.all():  # far from the mean, squares would lose the variance to rounding
            fresh = np.where(count, 0, shift)
            offsets, mean, shift = offsets - fresh[:, None] * weights, mean + fresh, shift - fresh
        spread = (count * variance + np.square(offsets).sum(axis=1)) / divisor - shift**2
        self.array = np.array([total, mean + shift, np.where(total, spread.clip(min=0), 1)])

    def scaler(self) -> Floats:
        """[2, groups, size] Means, then reciprocals of standard deviations.

        A value that has not varied yet has no unit to be measured in, so its reciprocal is 0.
        """
        count, mean, variance = self.array
        deviation = np.sqrt(variance)
        varied = (count > 0) & (deviation > ROUNDING * abs(mean) + LEAST_DEVIATION)
        return np.array([mean, reciprocal(deviation * varied)], np.float32)

    def adopt(self, count: Array, scaler: Floats) -> None:
        """Take on the moments behind another's `scaler`. One group's may serve for all."""
        self.array = np.zeros_like(self.array)
        self.array[0], self.array[1] = count, scaler[0]
        self.array[2] = np.square(reciprocal(scaler[1].astype(float)))


def reciprocal(values: Array) -> Array:
    """It is 0 for 0."""
    return np.divide(1, values, out=np.zeros_like(values), where=values != 0)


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
        self.array = self.array.copy()
        for group, (own, rows) in enumerate(zip(values, counted, strict=True)):
            count, middle, square = self.array[:, group]
            if count[0] < self._batches and rows.any():
                ends = [middle - square**0.5, middle + square**0.5] if square[0] >= 0 else []
                seen = np.vstack([own[rows], *ends])
                self.fix(group, np.array([seen.min(axis=0), seen.max(axis=0)], float))
        self.array[0] = np.minimum(self.array[0] + 1, self._batches)

    def scaler(self) -> Floats:
        """A range of no width is widened to 1 on each side."""
        _, middle, square = self.array
        widened = np.where(square > LEAST_DEVIATION**2, square, 1)
        return np.array([middle, widened**-0.5], np.float32)


class ObservationScaler(Optimizer):
    """Provides "scaler" [1, 2, agents, *]: for each value, for each channel, or one for all.

    It must be told after any learner that uses it, which then sees what the actors saw.
    """

    is_blank = False  # whether it has seen nothing yet, and so shows networks nothing

    def __init__(self, groups: Groups, moments: Moments, frozen: bool = False) -> None:
        self._groups, self.moments, self.frozen = groups, moments, frozen
        self._source: Doubles | None = None

    @property
    def scales(self) -> Floats:
        """[2, agents, *] Means, then reciprocals of deviations."""
        if self._source is not self.moments.array:
            self._source, self._scales = self.moments.array, self._by_agent()
        return self._scales

    def _by_agent(self) -> Floats:
        return self.moments.scaler()[:, self._groups.of_agent]

    def champion(self) -> Parameters:
        return {"scaler": self.scales[None].copy()}

    def tell(self, result: Result) -> None:
        if result.transitions:
            self.add(result.transitions)

    def add(self, transitions: Table) -> None:
        if self.is_blank or not self.frozen:
            self._measure(transitions["observations"], transitions["acted"])

    def _measure(self, observations: Array, counted: Flags) -> None:
        """They are [frames, agents, size] and [frames, agents, ...]."""
        self.moments.add(self._rows(observations), self._counted(counted))

    def _rows(self, column: Array) -> Array:
        """[groups, rows, ...] from [frames, agents, ...]."""
        return self._groups.stack(column, 1).reshape(len(self._groups), -1, *column.shape[2:])

    def _counted(self, flags: Flags) -> Flags:
        filled = np.tile(self._groups.filled, len(flags))
        return self._rows(flags) & filled.reshape(*filled.shape, *[1] * (flags.ndim - 2))

    def learned(self) -> Parameters:
        return {"moments": self.moments.array}  # type: ignore[dict-item]

    def set_learned(self, learned: Parameters) -> None:
        self.moments.array = learned["moments"].astype(np.float64)


class Standardiser(ObservationScaler):
    """By running means and deviations: of each channel of a `picture`, or else of each value.

    Padding stays 0. So that they stay sparse, one-hot values are left alone unless `elementwise`.
    """

    def __init__(
        self, spec: Spec, groups: Groups, picture: Picture | None = None, elementwise: bool = False
    ) -> None:
        size = picture.channels if picture else spec.observation_size
        super().__init__(groups, Moments(len(groups), size))
        self._picture, self._elementwise = picture, elementwise
        self._scaled = np.zeros((len(spec.agents), size), bool)
        for row, space in zip(self._scaled, spec.observation_spaces, strict=True):
            row[: space.width] = True if picture or elementwise else space.has_units
        self._alike = (self._scaled == self._scaled[groups.members[groups.of_agent, 0]]).all()
        self._only_boxes = np.array([space.has_units.all() for space in spec.observation_spaces])

    @property
    def is_blank(self) -> bool:  # type: ignore[override]
        return not self.moments.array[0].any()

    def _by_agent(self) -> Floats:
        mean, scale = super()._by_agent()
        # A network whose inputs are all 0 can learn only its last bias, so it is shown ones.
        still = self._only_boxes & ~(scale * self._scaled).any(axis=1)
        if still.any() and not (self._elementwise or self.is_blank):
            size = np.where(abs(mean[still]) > LEAST_DEVIATION, abs(mean[still]), 1)
            mean[still], scale[still] = mean[still] - size, 1 / size
        return np.array([mean * self._scaled, np.where(self._scaled, scale, 1)], np.float32)

    def _measure(self, observations: Array, counted: Flags) -> None:
        most = max(VALUES_AT_ONCE // observations[0].size, 1)
        for first in range(0, len(counted), most):
            seen, acted = observations[first : first + most], counted[first : first + most]
            if self._picture:
                planes = self._picture.planes(self._rows(seen)).swapaxes(1, 2)
                values = planes.reshape(*planes.shape[:2], -1).swapaxes(1, 2)
                area = self._picture.height * self._picture.width
                self.moments.add(values, self._counted(acted).repeat(area, axis=1))
            else:
                super()._measure(seen, acted if self._alike else acted[..., None] & self._scaled)
