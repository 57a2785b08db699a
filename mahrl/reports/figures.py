"""A report's figures, sized for a paper's page. Draw them under `styled`."""

import io
import math
import textwrap
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from mahrl.core.sketch import COLOURS
from mahrl.reports import statistics
from mahrl.reports.conditions import Condition

POINTS = 100  # on the common axis of frames
WIDTH = 6.75  # inches
MOST_ACROSS = 3  # panels
DASHES = ("-", "--", "-.", ":")

_INTERVAL = f"and its 95% interval where {statistics.LEAST_SEEDS} or more seeds differ"


class Drawing(NamedTuple):
    name: str  # of its files
    title: str
    note: str
    files: dict[str, bytes]  # by suffix


def _saved(figure: Figure) -> dict[str, bytes]:
    saved = {}
    for suffix, date in (("svg", "Date"), ("pdf", "CreationDate")):
        figure.savefig(data := io.BytesIO(), format=suffix, metadata={date: None})
        saved[suffix] = data.getvalue()
    return saved


def _wrapped(text: str, width: int) -> str:
    return textwrap.fill(text, width, max_lines=4, placeholder="...")


def _panels(figure: Figure, count: int) -> list[Axes]:
    down, across = math.ceil(count / MOST_ACROSS), min(count, MOST_ACROSS)
    grid = figure.subplots(down, across, sharey=True, squeeze=False)
    for axes in grid.flat[count:]:
        axes.remove()
    return list(grid.flat[:count])


def _series(conditions: list[Condition]) -> list[tuple[str, str]]:
    """Each condition's panel and line. With a single variant, the grid's points are the lines."""
    by_variant = len({each.variant for each in conditions}) > 1
    return [
        (each.point, each.variant) if by_variant else ("", each.point or each.variant)
        for each in conditions
    ]


def _pens(conditions: list[Condition]) -> dict[str, dict[str, Any]]:
    lines = dict.fromkeys(line for _, line in _series(conditions))
    return {
        line: {"color": COLOURS[i % len(COLOURS)], "linestyle": DASHES[i % len(DASHES)]}
        for i, line in enumerate(lines)
    }


def curves(conditions: list[Condition], measure: str, name: str) -> Drawing:
    series, pens = _series(conditions), _pens(conditions)
    titles = list(dict.fromkeys(panel for panel, _ in series))
    across, legend_columns = min(len(titles), MOST_ACROSS), 3 if max(map(len, pens)) > 16 else 5
    down = math.ceil(len(titles) / across)
    height = (2.9 if across == 1 else 2.1) * down + 0.25 * math.ceil(len(pens) / legend_columns)
    figure = Figure((WIDTH, height), layout="constrained")
    panels = dict(zip(titles, _panels(figure, len(titles)), strict=True))
    for condition, (title, line) in zip(conditions, series, strict=True):
        if runs := [run for run in condition.runs if measure in run.curve]:
            axis = np.linspace(0, min(run.summary["frames"] for run in runs), POINTS)
            held = [statistics.held(run.curve["frames"], run.curve[measure], axis) for run in runs]
            value, low, high = statistics.interquartile_mean(np.transpose(held))
            panels[title].plot(axis, value, linewidth=1.4, drawstyle="steps-post", **pens[line])
            shade = {"color": pens[line]["color"], "alpha": 0.18, "linewidth": 0, "step": "post"}
            panels[title].fill_between(axis, low, high, **shade)
    for title, axes in panels.items():
        axes.set(title=_wrapped(title, 96 // across), xlabel="frames", xlim=(0, None))
        axes.xaxis.set(major_formatter=EngFormatter(sep=""), major_locator=MaxNLocator(5))
        axes.grid(alpha=0.25)
    for axes in list(panels.values())[::across]:
        axes.set_ylabel(_wrapped(f"held-out {measure}", 30))
    handles = [Line2D([], [], **pen) for pen in pens.values()]
    labels = [_wrapped(line, 30) for line in pens]
    figure.legend(handles, labels, loc="outside lower center", ncols=legend_columns, frameon=False)
    note = (
        "The kept team on one set of held-out episodes: interquartile mean of the finished seeds, "
        f"{_INTERVAL}. A score holds until the next test; a curve ends with its shortest run."
    )
    return Drawing(name, f"Learning curves: {measure}", note, _saved(figure))


def finals(conditions: list[Condition], measures: list[str]) -> Drawing:
    series, pens = _series(conditions), _pens(conditions)
    labels = [_wrapped(", ".join(filter(None, each[::-1])), 44) for each in series]
    lines = max(label.count("\n") for label in labels) + 1
    down = math.ceil(len(measures) / MOST_ACROSS)
    height = (0.6 + (0.14 + 0.14 * lines) * len(labels)) * down
    figure = Figure((WIDTH, height), layout="constrained")
    panels = _panels(figure, len(measures))
    for axes, measure in zip(panels, measures, strict=True):
        for row, (condition, (_, line)) in enumerate(zip(conditions, series, strict=True)):
            if len(values := condition.scores(measure)):
                value, low, high = statistics.interquartile_mean(values)
                colour, spread = pens[line]["color"], np.linspace(-0.2, 0.2, len(values) + 2)[1:-1]
                axes.barh(row, high - low, 0.6, low, color=colour, alpha=0.25)
                axes.plot(values, row + spread, "o", color=colour, markersize=2.5)
                axes.plot([value] * 2, [row - 0.3, row + 0.3], color="black", linewidth=1.2)
        axes.use_sticky_edges = False
        axes.set(xlabel=_wrapped(f"held-out {measure}", 30), ylim=(len(labels) - 0.5, -0.5))
        axes.xaxis.set(major_formatter="{x:.8g}", major_locator=MaxNLocator(3, steps=[1, 2, 5]))
        axes.grid(axis="x", alpha=0.25)
    panels[0].set_yticks(range(len(labels)), labels)
    note = f"Each seed's final test, with their interquartile mean, {_INTERVAL}."
    return Drawing("final_scores", "Each seed", note, _saved(figure))
