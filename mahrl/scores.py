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


def tagged(prefix: str, metrics: Metrics) -> Metrics:
    return {f"{prefix}/{name}": value for name, value in metrics.items()}


def describe(scores: dict[str, Any]) -> str:
    success = "" if scores["success"] is None else f", success {scores['success']:.3f}"
    return f"return {scores['return']:.3f}{success} over {scores['episodes']:,} held-out episodes"
