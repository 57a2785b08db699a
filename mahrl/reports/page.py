"""`mahrl report`: one page that needs no other file, and its figures and tables for a paper."""

import base64
import html
import math
import re
from pathlib import Path

from mahrl.core.scores import SUMMED
from mahrl.errors import InputError
from mahrl.rendering.style import styled
from mahrl.reports import figures, tables
from mahrl.reports.conditions import Condition, measures_of, read_conditions, score_columns
from mahrl.reports.figures import Drawing
from mahrl.reports.markup import Table
from mahrl.system import files
from mahrl.system.files import Location

SOLVED = 0.9  # success

_OWN_FILE = re.compile(
    r"report_((missing|cautions|scores|improvement|frames_to_solve)\.(md|tex)"
    r"|(final_scores|curves_(return|success|side_\d+))\.(svg|pdf))"
)
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{name}</title>
<style>
body {{ font: 15px/1.5 sans-serif; max-width: 56rem; margin: 2rem auto; padding: 0 1rem }}
h2 {{ margin: 2rem 0 0; font-size: 1.15rem }}
p {{ margin: .2rem 0 .8rem; color: #555 }}
section {{ overflow-x: auto }}
img {{ width: 100% }}
table {{ border-collapse: collapse; font-variant-numeric: tabular-nums }}
th, td {{ padding: .25rem 1.2rem .25rem 0; text-align: left; border-bottom: 1px solid #ddd }}
th {{ border-color: #333 }}
</style>
<h1>{name}</h1>
<p>{finished} of {planned} runs finished.</p>
{sections}
</html>
"""


def report(folder: Location, out: Location | None = None, *, solved: float | None = None) -> Path:
    """Write `report.html` on a study or a run, by default into its folder, and return its path.

    `solved` is the success, or in a domain with none the return, that counts as solving the task.
    """
    if solved is not None and not math.isfinite(solved):
        raise InputError(f"solved: should be a finite number, not {solved}")
    if out is not None and Path(out).expanduser().is_file():
        raise InputError(f"out: {out} is a file; name a folder")
    name, conditions, worlds = read_conditions(folder)
    parts: list[Table | Drawing | None] = [tables.missing(conditions), tables.cautions(conditions)]
    if measures := measures_of(conditions):
        parts += _results(conditions, measures, worlds, solved)

    target = Path(folder if out is None else out).expanduser()
    target.mkdir(parents=True, exist_ok=True)
    for file in target.glob("report_*"):
        if _OWN_FILE.fullmatch(file.name):  # an earlier report's would now mislead
            file.unlink()
    sections = "\n".join(_written(part, target) for part in parts if part)
    finished = sum(len(each.runs) for each in conditions)
    planned = finished + sum(len(each.missing) for each in conditions)
    page = _PAGE.format(
        name=html.escape(name), finished=finished, planned=planned, sections=sections
    )
    files.write_text(target / "report.html", page)
    return target / "report.html"


def _results(
    conditions: list[Condition], measures: list[str], worlds: list[str], solved: float | None
) -> list[Table | Drawing | None]:
    sides = [each for each in measures if each.startswith("return/")]
    has_success = "success" in measures
    if solved is not None and sides and not has_success:
        reason = "a side's return depends on its opponent, and the domain reports no success"
        raise InputError(f"solved: has no meaning here: {reason}")
    is_team = any(len(each.scores(SUMMED)) for each in conditions)
    columns = score_columns([*measures, *[SUMMED] * is_team], worlds)
    parts: list[Table | Drawing | None] = [tables.scores(conditions, columns)]
    # A side's name is the user's text, which may not do for a file's.
    stems = {side: f"side_{number}" for number, side in enumerate(sides, 1)}
    with styled([*measures, *(each.variant + each.point for each in conditions)]):
        parts.append(figures.finals(conditions, measures))
        for each in measures:
            parts.append(figures.curves(conditions, each, f"curves_{stems.get(each, each)}"))
    parts.append(tables.improvements(conditions, [each for each in measures if each != "success"]))
    if solved is not None or has_success:
        parts.append(tables.solving(conditions, measures[-1], SOLVED if solved is None else solved))
    return parts


def _written(part: Table | Drawing, folder: Path) -> str:
    """Write a part's own files, and return its section of the page."""
    title = html.escape(part.title)
    if isinstance(part, Table):
        body, forms = part.html(), {"md": part.markdown().encode(), "tex": part.latex().encode()}
    else:
        data, forms = base64.b64encode(part.files["svg"]).decode(), part.files
        body = f'<img alt="{title}" src="data:image/svg+xml;base64,{data}">'
    for suffix, content in forms.items():
        with files.replacing(folder / f"report_{part.name}.{suffix}") as partial:
            partial.write_bytes(content)
    return f"<h2>{title}</h2>\n<p>{html.escape(part.note)}</p>\n<section>{body}</section>"
