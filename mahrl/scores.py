"""Scoring one team on a stream of episodes."""

import math
from typing import Any

import numpy as np

from mahrl.arrays import Metrics
from mahrl.jobs import Result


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
    return {"episodes": len(result.lengths), "return": None, "success": None} | means(result)


def by_column(columns: dict[str, Result]) -> Metrics:
    """The means of each column of a fractal network, such as "column_0/return"."""
    return {k: v for name, each in columns.items() for k, v in tagged(name, means(each)).items()}


def tagged(prefix: str, metrics: Metrics) -> Metrics:
    return {f"{prefix}/{name}": value for name, value in metrics.items()}


def figure(value: float) -> str:
    """Three decimals where that suits the size, and otherwise four significant digits or more."""
    size = abs(value)
    if size == 0 or 0.1 <= size < 100:
        return f"{value:.3f}"
    return f"{value:,.0f}" if 1000 <= size < 1e7 else f"{value:#.4g}"


def describe(scores: dict[str, Any]) -> str:
    def figures(of: str) -> str:
        success = scores.get(f"{of}success")
        return f"return {scores[f'{of}return']:.3f}" + f", success {success or 0:.3f}" * (
            success is not None
        )

    lines = [f"{figures('')} over {scores['episodes']:,} held-out episodes"]
    while f"{(column := f'column_{len(lines) - 1}')}/return" in scores:
        lines.append(f"  {column} alone: {figures(f'{column}/')}")
    return "\n".join(lines)
