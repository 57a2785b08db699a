"""What a report is made from: each condition's finished runs, and its missing ones."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mahrl.arrays import Doubles
from mahrl.config import yaml_text
from mahrl.errors import InputError
from mahrl.files import Location
from mahrl.runs.folder import Run
from mahrl.studies.folder import Cell, Row, Study

MEASURES = ("return", "success")


@dataclass
class Condition:
    """The cells that differ only in their seed."""

    variant: str
    point: str  # of the grid
    rows: list[Row] = field(default_factory=list)  # of the finished runs
    curves: list[dict[str, Doubles]] = field(default_factory=list)  # theirs: frames and measures
    missing: dict[int, str] = field(default_factory=dict)  # each other seed's status

    def scores(self, column: str) -> Doubles:
        return np.array([row[column] for row in self.rows if row.get(column) is not None], float)


def read_conditions(folder: Location) -> tuple[str, list[Condition], list[str]]:
    """The name of a study or a run, its conditions, and the names of its changed worlds."""
    study, run = Study(folder), Run(folder)
    worlds: dict[str, Row] = {}
    if run.config_file.is_file():
        name = run.path.resolve().name
        cells = [Cell(name, {}, yaml_text.read(run.config_file).get("seed"), ".")]
    elif study.listing_file.is_file():
        name, cells, worlds = study.listing()
    else:
        raise InputError(f"{study.path} is neither a study's folder nor a run's")
    conditions: dict[tuple[str, str], Condition] = {}
    for cell in cells:
        row, names = study.row(cell, worlds), (cell.variant, cell.point)
        condition = conditions.setdefault(names, Condition(*names))
        if row["status"] == "finished":
            condition.rows.append(row)
            condition.curves.append(_curve(study.run(cell).metrics_file))
        else:
            condition.missing[cell.seed] = row["status"]
    return name, list(conditions.values()), list(worlds)


def _curve(file: Path) -> dict[str, Doubles]:
    try:
        with file.open("rb") as lines:  # few rows hold a test, and parsing the rest is slow
            rows = [json.loads(line) for line in lines if b'"test/return"' in line]
        frames = np.array([row["frames"] for row in rows], float)
    except (OSError, ValueError, LookupError) as error:
        raise InputError(f"{file} cannot be read: {error}") from None
    if not rows:
        raise InputError(f"{file} holds no test")
    # Before any episode has succeeded, a plugin domain may not have reported success at all.
    return {"frames": frames} | {
        name: np.array([row.get(f"test/{name}", 0) for row in rows], float) for name in MEASURES
    }
