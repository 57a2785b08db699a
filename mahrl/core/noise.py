"""Random numbers inside episodes: a pure function of (episode's seed, purpose, time, position).

An episode therefore plays the same in any batch, on any worker. `seeds` and `times` are [episodes].
"""

import numpy as np

from mahrl.core.arrays import Doubles, Floats, Ints, Seeds
from mahrl.system.compiled import kernel, subkernel


@subkernel
def _mix(state: np.uint64, step: int) -> np.uint64:
    """Output number `step` of the SplitMix64 generator that starts at `state`."""
    z = state + np.uint64(step + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@subkernel
def _unit(state: np.uint64, step: int) -> float:
    """In (0, 1), so that its logarithm is finite."""
    return (float(np.int64(_mix(state, step) >> np.uint64(12))) + 0.5) * 2.0**-52


@kernel
def uniform(seeds: Seeds, purpose: int, times: Ints, count: int) -> Doubles:
    """[episodes, count] values between 0 and 1."""
    values = np.empty((len(seeds), count))
    for episode in range(len(seeds)):
        state = _mix(_mix(seeds[episode], purpose), times[episode])
        for i in range(count):
            values[episode, i] = _unit(state, i)
    return values


@kernel
def perturb(
    values: Floats,
    seeds: Seeds,
    purpose: int,
    times: Ints,
    scales: Doubles,
    live: Ints,
    bounds: tuple[float, float],
) -> None:
    """Add Gaussian noise to the `live` rows of `values` [episodes, ...], and clip to `bounds`.

    `scales` [episodes] are standard deviations. Values that start below the bounds are left alone.
    """
    rows, (low, high) = values.reshape(len(values), -1), bounds
    for episode in live:
        if scales[episode] == 0:
            continue
        state = _mix(_mix(seeds[episode], purpose), times[episode])
        for i in range(rows.shape[1]):
            if i % 2 == 0:  # Box and Muller's method gives two values at a time
                radius = scales[episode] * np.sqrt(-2 * np.log(np.float32(_unit(state, i))))
                angle = np.float32(2 * np.pi * _unit(state, i + 1))
                pair = radius * np.cos(angle), radius * np.sin(angle)
            if rows[episode, i] >= low:
                rows[episode, i] = min(max(rows[episode, i] + pair[i % 2], low), high)


UNCLIPPED = (-np.inf, np.inf)


def normal(seeds: Seeds, purpose: int, times: Ints, shape: tuple[int, ...]) -> Floats:
    """[episodes, *shape] standard normal values."""
    values, count = np.zeros((len(seeds), *shape), np.float32), len(seeds)
    perturb(values, seeds, purpose, times, np.ones(count), np.arange(count), UNCLIPPED)
    return values
