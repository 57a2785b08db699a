"""What a report's tables say."""

import math
from collections import Counter
from collections.abc import Callable

import numpy as np

from mahrl.core.arrays import Doubles
from mahrl.core.scores import describe_play, figure
from mahrl.reports import statistics
from mahrl.reports.conditions import Condition, FinishedRun
from mahrl.reports.markup import Table
from mahrl.reports.statistics import LEAST_SEEDS, Estimate

ABSENT, UNDECIDED = "n/a", "too close to tell"

_CAUTIONS: dict[str, Callable[[FinishedRun], bool]] = {
    "The sides played each other, so a higher return may mean a weaker opponent.": (
        lambda run: bool(run.summary.get("sides"))
    ),
    "The environment does not follow from its seed, so the run cannot be repeated.": (
        lambda run: not run.summary.get("repeatable", True)
    ),
    "The code changed along the run.": lambda run: run.has_changed_code,
}


def _table(
    name: str, title: str, note: str, header: list[str], rows: list[tuple[Condition, list[str]]]
) -> Table:
    has_grid = any(condition.point for condition, _ in rows)
    lines = [[each.variant, *[each.point] * has_grid, *cells] for each, cells in rows]
    return Table(name, title, note, [["variant", *["grid"] * has_grid, *header], *lines])


def _shown(estimate: Estimate, written: Callable[[float], str]) -> str:
    value, low, high = map(written, estimate)
    return value if math.isnan(estimate.low) else f"{value} ({low}, {high})"


def scores(conditions: list[Condition], columns: list[str]) -> Table:
    def cells(condition: Condition) -> list[str]:
        seeds = f"{len(condition.runs)} of {len(condition.runs) + len(condition.missing)}"
        figures = [_score(condition, column) for column in columns]
        return [seeds, *figures, _frames(condition), _play(condition)]

    note = (
        "The kept team's last test: interquartile mean of the finished seeds (95% interval, given "
        f"{LEAST_SEEDS} or more seeds that differ), with the frames that each run spent."
    )
    rows = [(each, cells(each)) for each in conditions]
    return _table("scores", "Final scores", note, ["seeds", *columns, "frames", "play"], rows)


def _score(condition: Condition, column: str) -> str:
    if not len(values := condition.scores(column)):
        return ABSENT
    count = "" if len(values) == len(condition.runs) else f", of {len(values)} seeds"
    return _shown(statistics.interquartile_mean(values), figure) + count


def _frames(condition: Condition) -> str:
    spent = sorted({run.summary["frames"] for run in condition.runs})
    return " to ".join(f"{each:,}" for each in spent[:1] + spent[1:][-1:]) or ABSENT


def _play(condition: Condition) -> str:
    ways = Counter(describe_play(run.summary.get("play", "greedy")) for run in condition.runs)
    counted = [way if len(ways) == 1 else f"{way} ({count})" for way, count in ways.most_common()]
    return "; ".join(counted) or ABSENT


def improvements(conditions: list[Condition], returns: list[str]) -> Table | None:
    """Against the first variant at the same point; with one variant, against its first point."""

    def chance(*both: Doubles) -> str:
        return (
            _shown(statistics.improvement(*both), "{:.2f}".format)
            if all(map(len, both))
            else ABSENT
        )

    by_variant = len({each.variant for each in conditions}) > 1
    rows = []
    for condition in conditions:
        reference = next(
            each for each in conditions if not by_variant or each.point == condition.point
        )
        if reference is not condition:
            chances = [chance(condition.scores(each), reference.scores(each)) for each in returns]
            rows.append(
                (condition, [reference.variant if by_variant else reference.point, *chances])
            )
    note = (
        "The chance that a seed has a higher return than one of the other's (95% interval). "
        "Where the interval holds 0.5, these seeds do not tell which is better."
    )
    header = ["against", *(each.replace("return", "probability", 1) for each in returns)]
    return _table("improvement", "Probability of improvement", note, header, rows) if rows else None


def solving(conditions: list[Condition], measure: str, threshold: float) -> Table:
    rows = []
    for condition in conditions:
        spans = [_solved_at(run, measure, threshold) for run in condition.runs]
        solved, possibly = np.isfinite(np.reshape(spans, (-1, 2))).sum(axis=0)
        cells = [f"{solved} of {len(spans)}", str(possibly - solved), _median_frames(spans)]
        rows.append((condition, cells))
    note = (
        f"A seed has solved the task if its final test shows a {measure} of at least "
        f"{threshold:g} with 95% confidence, and is {UNDECIDED} if the test shows neither that nor "
        "the opposite. Its frames are those from which its curve stays there. The median is over "
        "all finished seeds, with the others counted as slowest."
    )
    tests = (run.summary["test"] for condition in conditions for run in condition.runs)
    if measure == "return" and any(test.get("return_deviation") is None for test in tests):
        note += f" A run that recorded no deviation of its returns is at best {UNDECIDED}."
    header = ["solved", UNDECIDED, "median frames"]
    return _table("frames_to_solve", "Frames to solve", note, header, rows)


def _solved_at(run: FinishedRun, measure: str, threshold: float) -> tuple[float, float]:
    """The frame by which it surely had, and that by which it may have; infinite for never."""
    test = run.summary["test"]
    if measure == "success":
        final = statistics.share_bounds(run.scores.get(measure, 0), test["episodes"])
    else:
        deviation = test.get("return_deviation")
        final = statistics.mean_bounds(run.scores[measure], deviation, test["episodes"])
    high = final.value if math.isnan(final.high) else final.high
    stays = statistics.stays_from(run.curve["frames"], run.curve[measure], threshold)
    frame = min(stays, run.summary["frames"])
    return frame if final.low >= threshold else math.inf, frame if high >= threshold else math.inf


def _median_frames(spans: list[tuple[float, float]]) -> str:
    if not spans:
        return ABSENT
    surely, possibly = np.median(spans, axis=0)
    if math.isfinite(surely):
        return f"{surely:,.0f}"
    return UNDECIDED if math.isfinite(possibly) else "not reached"


def missing(conditions: list[Condition]) -> Table | None:
    rows = [
        (each, [str(seed), status]) for each in conditions for seed, status in each.missing.items()
    ]
    note = "These runs have not finished as planned, and are left out of every figure and table."
    return _table("missing", "Missing seeds", note, ["seed", "status"], rows) if rows else None


def cautions(conditions: list[Condition]) -> Table | None:
    rows = [
        (condition, [", ".join(seeds), caution])
        for condition in conditions
        for caution, applies in _CAUTIONS.items()
        if (seeds := [str(run.seed) for run in condition.runs if applies(run)])
    ]
    note = "These runs are in every figure and table."
    return _table("cautions", "Cautions", note, ["seeds", "caution"], rows) if rows else None
