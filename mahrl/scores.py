"""Scoring one team on a stream of episodes."""

from typing import Any

from mahrl.arrays import Metrics
from mahrl.jobs import Result


def means(result: Result) -> Metrics:
    """Means over episodes: the agents' mean return, the length, and the domain's own metrics."""
    columns = {"return": result.returns, "length": result.lengths} | result.metrics
    return {name: float(values.sum()) / values.size for name, values in columns.items()}


def report(result: Result) -> dict[str, Any]:
    """What `summary.json` and `mahrl eval` say of held-out episodes."""
    return {"episodes": len(result.lengths), "return": None, "success": None} | means(result)


def tagged(prefix: str, metrics: Metrics) -> Metrics:
    return {f"{prefix}/{name}": value for name, value in metrics.items()}


def describe(scores: dict[str, Any]) -> str:
    success = "" if scores["success"] is None else f", success {scores['success']:.3f}"
    return f"return {scores['return']:.3f}{success} over {scores['episodes']:,} held-out episodes"
