"""A report's tables, as text that stays text in Markdown, LaTeX and HTML."""

import html
import math
import re
from dataclasses import dataclass

import numpy as np

from mahrl.reports import statistics
from mahrl.reports.conditions import Condition
from mahrl.reports.statistics import Estimate

ABSENT = "n/a"

_LATEX = {each: f"\\{each}" for each in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After a row's end, these would be read as arguments of the line break.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}


@dataclass(frozen=True)
class Table:
    name: str  # of its files
    title: str
    note: str
    rows: list[list[str]]  # the first is the header

    def markdown(self) -> str:
        def escaped(text: str) -> str:
            return re.sub(r"([\\`*_\[\]|~$<>&!])", r"\\\1", _one_line(text))

        header, *rest = (list(map(escaped, row)) for row in self.rows)
        lines = [f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rest]]
        return "\n".join([*lines, "", escaped(self.note), ""])

    def latex(self) -> str:
        def line(row: list[str]) -> str:
            cells = ("".join(_LATEX.get(each, each) for each in _one_line(text)) for text in row)
            return " & ".join(cells) + r" \\"

        header, *rest = map(line, self.rows)
        start = [
            f"% {self.note}",
            "% It needs booktabs.",
            rf"\begin{{tabular}}{{{'l' * len(self.rows[0])}}}",
        ]
        return "\n".join(
            [*start, r"\toprule", header, r"\midrule", *rest, r"\bottomrule", r"\end{tabular}", ""]
        )

    def html(self) -> str:
        def line(row: list[str], tag: str) -> str:
            return f"<tr>{''.join(f'<{tag}>{html.escape(text)}</{tag}>' for text in row)}</tr>"

        body = "\n".join(line(row, "td") for row in self.rows[1:])
        return f"<table><thead>{line(self.rows[0], 'th')}</thead><tbody>{body}</tbody></table>"


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _table(
    name: str, title: str, note: str, header: list[str], rows: list[tuple[Condition, list[str]]]
) -> Table:
    has_grid = any(condition.point for condition, _ in rows)
    lines = [[each.variant, *[each.point] * has_grid, *cells] for each, cells in rows]
    return Table(name, title, note, [["variant", *["grid"] * has_grid, *header], *lines])


def _shown(estimate: Estimate, decimals: int) -> str:
    value, low, high = (f"{each:.{decimals}f}" for each in estimate)
    return value if math.isnan(estimate.low) else f"{value} ({low}, {high})"


def scores(conditions: list[Condition], columns: list[str]) -> Table:
    def cell(condition: Condition, column: str) -> str:
        if not len(values := condition.scores(column)):
            return ABSENT
        largest = max(abs(each.scores(column)).max(initial=0) for each in conditions) or 1
        decimals = int(np.clip(3 - math.floor(math.log10(largest * 0.999)) - 1, 0, 6))
        count = "" if len(values) == len(condition.rows) else f", of {len(values)} seeds"
        return _shown(statistics.interquartile_mean(values), decimals) + count

    rows = [
        (
            each,
            [
                f"{len(each.rows)} of {len(each.rows) + len(each.missing)}",
                *(cell(each, column) for column in columns),
            ],
        )
        for each in conditions
    ]
    note = "The kept team's last test: interquartile mean of the finished seeds (95% interval)."
    return _table("scores", "Final scores", note, ["seeds", *columns], rows)


def improvements(conditions: list[Condition]) -> Table | None:
    """Against the first variant at the same point; with one variant, against its first point."""
    by_variant = len({each.variant for each in conditions}) > 1
    rows = []
    for condition in conditions:
        reference = next(
            each for each in conditions if not by_variant or each.point == condition.point
        )
        if reference is not condition:
            both = condition.scores("return"), reference.scores("return")
            chance = _shown(statistics.improvement(*both), 2) if all(map(len, both)) else ABSENT
            rows.append((condition, [reference.variant if by_variant else reference.point, chance]))
    note = "The chance that a seed has a higher return than one of the other's (95% interval)."
    header = ["against", "probability"]
    return _table("improvement", "Probability of improvement", note, header, rows) if rows else None


def solving(conditions: list[Condition], measure: str, threshold: float) -> Table:
    rows = []
    for condition in conditions:
        frames = [
            statistics.first_frame_at(curve["frames"], curve[measure], threshold)
            for curve in condition.curves
        ]
        median = np.median(frames) if frames else math.nan
        shown = f"{median:,.0f}" if math.isfinite(median) else "not reached" if frames else ABSENT
        rows.append((condition, [f"{np.isfinite(frames).sum()} of {len(frames)}", shown]))
    note = (
        f"The first test with a {measure} of at least {threshold:g}. The median is over all "
        "finished seeds, with those that never got there counted as slowest."
    )
    return _table("frames_to_solve", "Frames to solve", note, ["solved", "median frames"], rows)


def missing(conditions: list[Condition]) -> Table | None:
    rows = [
        (each, [str(seed), status]) for each in conditions for seed, status in each.missing.items()
    ]
    note = "These runs have not finished, and are left out of every figure and table."
    return _table("missing", "Missing seeds", note, ["seed", "status"], rows) if rows else None
