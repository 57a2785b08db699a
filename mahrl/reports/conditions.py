"""What a report is made from: each condition's finished runs, and its missing ones."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from mahrl.config import yaml_text
from mahrl.core.arrays import Doubles
from mahrl.core.scores import SUMMED
from mahrl.errors import InputError
from mahrl.runs.folder import RunFolder
from mahrl.studies.folder import Cell, Row, Study
from mahrl.system.files import Location


@dataclass(frozen=True)
class FinishedRun:
    seed: int
    summary: dict[str, Any]
    scores: dict[str, float]  # by measure, and by "world/measure"
    curve: dict[str, Doubles]  # "frames", and each measure
    has_changed_code: bool


@dataclass
class Condition:
    """The cells that differ only in their seed."""

    variant: str
    point: str  # of the grid
    runs: list[FinishedRun] = field(default_factory=list)
    missing: dict[int, str] = field(default_factory=dict)  # each other seed's status

    def scores(self, column: str) -> Doubles:
        return np.array([run.scores[column] for run in self.runs if column in run.scores], float)


def read_conditions(folder: Location) -> tuple[str, list[Condition], list[str]]:
    """The name of a study or a run, its conditions, and the names of its changed worlds."""
    study, run = Study(folder), RunFolder(folder)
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
            condition.runs.append(_finished(study.run(cell), row, list(worlds)))
        else:
            condition.missing[cell.seed] = row["status"]
    return name, list(conditions.values()), list(worlds)


def measures_of(conditions: list[Condition]) -> list[str]:
    """The returns that the finished runs are judged by, then success if any has it."""
    runs = [run for condition in conditions for run in condition.runs]
    returns = dict.fromkeys(name for run in runs for name in _returns(run.summary))
    return [*returns, *["success"] * any("success" in run.scores for run in runs)]


def score_columns(measures: list[str], worlds: list[str]) -> list[str]:
    return [*measures, *(f"{world}/{each}" for world in worlds for each in measures)]


def _returns(summary: dict[str, Any]) -> list[str]:
    """A mean over opposed sides says nothing, so each side's return stands in its place."""
    return [f"return/{side}" for side in summary.get("sides") or ()] or ["return"]


def _finished(run: RunFolder, row: Row, worlds: list[str]) -> FinishedRun:
    summary = run.summary
    measures = [*_returns(summary), "success"]
    columns = score_columns([*measures, SUMMED], worlds)
    scores = {column: row[column] for column in columns if row.get(column) is not None}
    curve = _curve(run.metrics_file, measures)
    return FinishedRun(row["seed"], summary, scores, curve, _has_changed_code(run.versions_file))


def _curve(file: Path, measures: list[str]) -> dict[str, Doubles]:
    try:
        with file.open("rb") as lines:  # few rows hold a test, and parsing the rest is slow
            rows = [json.loads(line) for line in lines if b'"test/return' in line]
        # Format 1 logged the final test, which has other episodes, as the curve's last point.
        if len(rows) > 1 and not any(tag.startswith("final_test/") for tag in rows[-1]):
            rows.pop()
        frames = np.array([row["frames"] for row in rows], float)
    except (OSError, ValueError, LookupError) as error:
        raise InputError(f"{file} cannot be read: {error}") from None
    if not rows:
        raise InputError(f"{file} holds no test")
    # Before any episode has succeeded, a plugin domain may not have reported success at all.
    return {"frames": frames} | {
        name: np.array([row.get(f"test/{name}", 0) for row in rows], float) for name in measures
    }


def _has_changed_code(file: Path) -> bool:
    try:
        records = [each["versions"] for each in json.loads(file.read_bytes())]
    except FileNotFoundError:
        return False
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(f"{file} cannot be read: {error}") from None
    codes = [versions["code"] for versions in records if "code" in versions]
    return any(code != codes[0] for code in codes)
