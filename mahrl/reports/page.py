"""`mahrl report`: one page that needs no other file, and its figures and tables for a paper."""

import base64
import html
import math
from pathlib import Path

from mahrl import files
from mahrl.errors import InputError
from mahrl.files import Location
from mahrl.reports import figures, tables
from mahrl.reports.conditions import MEASURES, read_conditions
from mahrl.reports.figures import Drawing
from mahrl.reports.tables import Table

SOLVED = 0.9  # success

_FILES = dict.fromkeys(("missing", "scores", "improvement", "frames_to_solve"), ("md", "tex"))
_FILES |= dict.fromkeys(("final_scores", "curves_return", "curves_success"), ("svg", "pdf"))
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
    measures = [each for each in MEASURES if any(len(c.scores(each)) for c in conditions)]
    columns = [*measures, *(f"{world}/{each}" for world in worlds for each in measures)]
    parts: list[Table | Drawing | None] = [tables.missing(conditions)]
    if measures:
        parts += [tables.scores(conditions, columns), figures.finals(conditions, measures)]
        parts += [figures.curves(conditions, measure) for measure in measures]
        parts.append(tables.improvements(conditions))
        if solved is not None or "success" in measures:
            threshold = SOLVED if solved is None else solved
            parts.append(tables.solving(conditions, measures[-1], threshold))

    target = Path(folder if out is None else out).expanduser()
    target.mkdir(parents=True, exist_ok=True)
    for stem, suffixes in _FILES.items():  # an earlier report's would now mislead
        for suffix in suffixes:
            (target / f"report_{stem}.{suffix}").unlink(missing_ok=True)
    sections = "\n".join(_written(part, target) for part in parts if part)
    finished = sum(len(each.rows) for each in conditions)
    planned = finished + sum(len(each.missing) for each in conditions)
    page = _PAGE.format(
        name=html.escape(name), finished=finished, planned=planned, sections=sections
    )
    files.write_text(target / "report.html", page)
    return target / "report.html"


def _written(part: Table | Drawing, folder: Path) -> str:
    """Write a part's own files, and return its section of the page."""
    if isinstance(part, Table):
        body, forms = part.html(), {"md": part.markdown().encode(), "tex": part.latex().encode()}
    else:
        data, forms = base64.b64encode(part.files["svg"]).decode(), part.files
        body = f'<img alt="{part.title}" src="data:image/svg+xml;base64,{data}">'
    for suffix, content in forms.items():
        with files.replacing(folder / f"report_{part.name}.{suffix}") as partial:
            partial.write_bytes(content)
    return f"<h2>{part.title}</h2>\n<p>{html.escape(part.note)}</p>\n<section>{body}</section>"
