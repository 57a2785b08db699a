"""Scoring one team on a stream of episodes."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from mahrl.core.arrays import Metrics
from mahrl.jobs import Result

SUMMED = "summed_return"  # over a team's agents; "return" is their mean


def means(result: Result) -> Metrics:
    """Means over the episodes that ended: return, length, and the domain's own metrics.

    A metric counts where it was given, but an episode that does not report success has failed.
    """
    figures = {}
    for name, values in (
        {"return": result.returns, "length": result.lengths} | result.metrics
    ).items():
        total, count = float(values.sum()), len(values)
        if math.isnan(total):
            given = values[~np.isnan(values)]
            total, count = (
                float(given.sum()),
                count if name == "success" and len(given) else len(given),
            )
        if count:
            figures[name] = total / count
    return figures


def report(result: Result) -> dict[str, Any]:
    """What `summary.json` and `mahrl eval` say of held-out episodes."""
    episodes = len(result.lengths)
    deviation = {"return_deviation": float(result.returns.std(ddof=1)) if episodes > 1 else None}
    return {"episodes": episodes, "return": None, "success": None} | means(result) | deviation


def by_variant(results: dict[str, Result]) -> Metrics:
    """The means of each of a team's variants, under its name."""
    return {k: v for name, each in results.items() for k, v in tagged(name, means(each)).items()}


def tagged(prefix: str, metrics: Metrics) -> Metrics:
    return {f"{prefix}/{name}": value for name, value in metrics.items()}


def figure(value: float) -> str:
    """Three decimals where that suits the size, and otherwise four significant digits or more."""
    size = abs(value)
    if size == 0 or 0.1 <= size < 100:
        return f"{value:.3f}"
    return f"{value:,.0f}" if 1000 <= size < 1e7 else f"{value:#.4g}"


def describe_play(play: str | dict[str, str]) -> str:
    return play if isinstance(play, str) else ", ".join(map(" ".join, play.items()))


def describe(scores: dict[str, Any], sides: Iterable[str] = ()) -> str:
    """The mean over opposed sides says nothing, so each side's return stands in its place."""

    def figures(of: str) -> str:
        returns = [
            f"{side} {figure(scores[f'{of}return/{side}'])}"
            for side in dict.fromkeys(sides)
            if f"{of}return/{side}" in scores
        ]
        text = f"return {', '.join(returns) or figure(scores[f'{of}return'])}"
        success = scores.get(f"{of}success")
        return text if success is None else f"{text}, success {success:.3f}"

    lines = [f"{figures('')} over {scores['episodes']:,} held-out episodes"]
    for variant in (name.removesuffix("/return") for name in scores if name.endswith("/return")):
        lines.append(f"  {variant} alone: {figures(f'{variant}/')}")
    return "\n".join(lines)
