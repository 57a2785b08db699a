"""Summaries over seeds, after Agarwal et al. (2021), and over episodes. Confidence is 95%."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, stats

from mahrl.core.arrays import Doubles

CONFIDENCE = 0.95
RESAMPLES = 2000
LEAST_SEEDS = 5  # for a bootstrap: even the range of four misses the median one time in eight


class Estimate(NamedTuple):
    """The bounds are NaN where the data cannot give any."""

    value: Any
    low: Any
    high: Any


def interquartile_mean(scores: Doubles) -> Estimate:
    """Over the last axis of `scores` [..., seeds], with an expanded percentile bootstrap."""

    def trimmed(sample: Doubles, axis: int) -> Any:
        return stats.trim_mean(sample, 0.25, axis=axis)

    value, seeds = trimmed(scores, -1), scores.shape[-1]
    if seeds < LEAST_SEEDS:
        return Estimate(value, value * np.nan, value * np.nan)
    # Resamples of a few seeds spread less than new seeds would, by about Student's t over z.
    reach = stats.t.ppf((1 + CONFIDENCE) / 2, seeds - 1) * math.sqrt(seeds / (seeds - 1))
    level = 2 * stats.norm.cdf(reach) - 1
    options = {"n_resamples": RESAMPLES, "batch": 250, "method": "percentile", "axis": -1}
    low, high = stats.bootstrap(
        (scores,), trimmed, confidence_level=level, rng=np.random.default_rng(0), **options
    ).confidence_interval
    # Seeds that happen to score alike do not show that every seed would.
    return Estimate(value, *(np.where(low < high, each, np.nan)[()] for each in (low, high)))


def improvement(scores: Doubles, reference: Doubles) -> Estimate:
    """The chance that a seed of one beats a seed of the other, with a tie counting half.

    The interval is Newcombe's (2006, method 5) with a continuity correction. A bootstrap's has no
    width when a few seeds all happen to win.
    """
    value = float(np.sign(scores[:, None] - reference).mean() + 1) / 2
    pairs, others = len(scores) * len(reference), (len(scores) + len(reference)) / 2 - 1
    z = stats.norm.ppf((1 + CONFIDENCE) / 2)

    def excess(chance: float) -> float:
        shared = (1 - chance) / (2 - chance) + chance / (1 + chance)
        variance = chance * (1 - chance) * (1 + others * shared) / pairs
        return float(abs(chance - value) - 0.5 / pairs - z * math.sqrt(variance))

    low, high = (optimize.brentq(excess, end, value) if excess(end) > 0 else end for end in (0, 1))
    return Estimate(value, low, high)


def share_bounds(share: float, episodes: int) -> Estimate:
    """Clopper and Pearson's bounds, each one-sided."""
    wins = min(max(share, 0), 1) * episodes
    losses = episodes - wins
    low = stats.beta.ppf(1 - CONFIDENCE, wins, losses + 1) if wins else 0
    return Estimate(share, low, stats.beta.ppf(CONFIDENCE, wins + 1, losses) if losses else 1)


def mean_bounds(mean: float, deviation: float | None, episodes: int) -> Estimate:
    """Student's bounds, each one-sided. `deviation` is the sample's, if it is known."""
    if deviation is None:
        return Estimate(mean, math.nan, math.nan)
    margin = stats.t.ppf(CONFIDENCE, episodes - 1) * deviation / math.sqrt(episodes)
    return Estimate(mean, mean - margin, mean + margin)


def held(frames: Doubles, scores: Doubles, axis: Doubles) -> Doubles:
    """The latest score at or before each frame of `axis`, so that none is credited early."""
    return scores[np.searchsorted(frames, axis, side="right") - 1]


def stays_from(frames: Doubles, scores: Doubles, threshold: float) -> float:
    """The frame from which no score is below the threshold; infinite if the last one is."""
    last_below = frames[scores < threshold].max(initial=-np.inf)
    return float(frames[frames > last_below].min(initial=np.inf))
