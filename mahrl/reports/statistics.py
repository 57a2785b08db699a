"""Summaries over seeds, after Agarwal et al. (2021). Intervals are 95% percentile bootstraps."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from mahrl.arrays import Doubles

RESAMPLES = 2000


class Estimate(NamedTuple):
    """The bounds are NaN if a single seed leaves nothing to resample."""

    value: Any
    low: Any
    high: Any


def interquartile_mean(scores: Doubles) -> Estimate:
    """Over the last axis of `scores` [..., seeds]."""
    return _estimate(lambda each, axis: stats.trim_mean(each, 0.25, axis=axis), scores)


def improvement(scores: Doubles, reference: Doubles) -> Estimate:
    """The chance that a seed of one beats a seed of the other, with a tie counting half."""

    def chance(ours: Doubles, theirs: Doubles, axis: int) -> Doubles:
        wins = np.sign(ours[..., :, None] - theirs[..., None, :])
        return np.asarray((wins.mean(axis=(-2, -1)) + 1) / 2)

    return _estimate(chance, scores, reference)


def _estimate(statistic: Callable[..., Doubles], *samples: Doubles) -> Estimate:
    value = statistic(*samples, axis=-1)
    if min(each.shape[-1] for each in samples) < 2:
        return Estimate(value, value * np.nan, value * np.nan)
    options = {"n_resamples": RESAMPLES, "batch": 250, "method": "percentile", "axis": -1}
    found = stats.bootstrap(samples, statistic, rng=np.random.default_rng(0), **options)
    return Estimate(value, *found.confidence_interval)


def held(frames: Doubles, scores: Doubles, axis: Doubles) -> Doubles:
    """The latest score at or before each frame of `axis`, so that none is credited early."""
    return scores[np.searchsorted(frames, axis, side="right") - 1]


def first_frame_at(frames: Doubles, scores: Doubles, threshold: float) -> float:
    """Infinite if the threshold is never reached."""
    return float(frames[scores >= threshold].min(initial=np.inf))
