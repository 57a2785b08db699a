"""A study's folder: its list of cells, how each stands, and `results.csv`."""

import csv
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from mahrl.config import yaml_text
from mahrl.errors import InputError
from mahrl.runs import code
from mahrl.runs.folder import STUDY_LISTING
from mahrl.runs.run import Run
from mahrl.system import files
from mahrl.system.files import Location, as_text

FORMAT_VERSION = 2  # of study.json

Row = dict[str, Any]


@dataclass(frozen=True)
class Cell:
    variant: str
    grid: dict[str, Any]
    seed: int
    folder: str  # within the study's
    # What the study gave it of all that a `resume` by hand can change.
    planned: Row = field(default_factory=dict, compare=False)

    @property
    def point(self) -> str:
        return ", ".join(f"{name}={as_text(value)}" for name, value in self.grid.items())

    @property
    def label(self) -> str:
        return f"{self.variant}, {self.point}" if self.grid else self.variant


def horizon_of(config: Row) -> list[int | None]:
    """The frames and generations that a resolved config's schedules run over."""
    given = config["horizon"] if any(config["horizon"].values()) else config["budget"]
    return [given["frames"], given["generations"]]


class CellRun(Run):
    """An ordinary run's folder, with three more files that its study may add."""

    def __init__(self, path: Location) -> None:
        super().__init__(path)
        self.failure_file = self.path / "failure.txt"
        self.worlds_file = self.path / "worlds.json"
        # The fingerprint of the other runs and the demonstrations that it began from.
        self.sources_file = self.path / "sources.txt"

    @property
    def status(self) -> str:
        """One of pending, running, interrupted, failed and finished."""
        if self.failure_file.exists():
            return "failed"
        if not self.config_file.exists():
            return "pending"
        if self.is_being_written():
            return "running"
        try:
            return str(self.summary["status"]) if self.summary_file.exists() else "interrupted"
        except ValueError, LookupError:
            return "failed"

    def departure(self, planned: Row) -> str | None:
        """What is not as its study planned: "budget", "horizon", "code" or a damaged "config"."""
        if not (planned and self.config_file.exists()):
            return None
        if "frames" in planned:
            is_longer = self.status == "finished" and self.summary["frames"] != planned["frames"]
            return "budget" if is_longer else None
        try:
            config, used = yaml_text.read(self.config_file), code.stored_hashes(self)
            if config["budget"] != planned["budget"]:
                return "budget"
            if horizon_of(config) != planned["horizon"]:
                return "horizon"
        except InputError, LookupError, TypeError, AttributeError:
            return "config"
        is_same = all(used.get(copy, known) == known for copy, known in planned["code"].items())
        return None if is_same else "code"

    def world_scores(self, worlds: dict[str, Row]) -> dict[str, Row]:
        """Those that were taken in just these worlds, of the run as it now stands."""
        try:
            stored = json.loads(self.worlds_file.read_bytes())
        except FileNotFoundError, ValueError:  # they can be taken again
            return {}
        wanted = {name: self.world_record(keys) for name, keys in worlds.items()}
        return {
            name: each["scores"] for name, each in stored.items() if each["of"] == wanted.get(name)
        }

    def world_record(self, keys: Row) -> str:
        return as_text([keys, self.summary["digest"], self.summary["frames"]])


class Study:
    """A study's folder. Like a run's, it can be moved."""

    def __init__(self, path: Location) -> None:
        self.path = Path(path).expanduser()
        self.listing_file = self.path / STUDY_LISTING
        self.results_file = self.path / "results.csv"

    def __repr__(self) -> str:
        return f"Study({str(self.path)!r})"

    def run(self, cell: Cell) -> CellRun:
        return CellRun(self.path / cell.folder)

    def listing(self) -> tuple[str, list[Cell], dict[str, Row]]:
        """Its name, cells and changed worlds."""
        try:
            stored = json.loads(self.listing_file.read_bytes())
            if stored["version"] > FORMAT_VERSION:
                raise InputError(f"{self.listing_file} has a later format; upgrade mahrl")
            cells = [Cell(**each) for each in stored["cells"]]
            cells = self._planned_by_results(cells) if stored["version"] == 1 else cells
            return stored["name"], cells, stored["worlds"]
        except FileNotFoundError:
            raise InputError(f"{self.path} is not a study's folder: it has no study.json") from None
        except json.JSONDecodeError, UnicodeError, LookupError, TypeError:
            raise InputError(f"{self.listing_file} is damaged; run the study again") from None

    @property
    def first_version(self) -> int:
        """The format in which it began, whose defaults all its cells keep."""
        with suppress(OSError, ValueError, LookupError, TypeError):
            stored = json.loads(self.listing_file.read_bytes())
            return int(stored["first_version" if stored["version"] > 1 else "version"])
        return FORMAT_VERSION

    def _planned_by_results(self, cells: list[Cell]) -> list[Cell]:
        """Format 1 lists no plans, but `results.csv` says at what frame each cell finished."""
        with (
            suppress(OSError, ValueError, LookupError, csv.Error),
            self.results_file.open(encoding="utf-8", newline="") as file,
        ):
            return [
                replace(cell, planned={"frames": int(row["frames"])})
                if row["frames"] and row["seed"] == str(cell.seed)
                else cell
                for cell, row in zip(cells, csv.DictReader(file), strict=True)
            ]
        return cells

    def write_listing(self, name: str, cells: list[Cell], worlds: dict[str, Row]) -> None:
        listed = {"name": name, "worlds": worlds, "cells": [asdict(cell) for cell in cells]}
        versions = {"version": FORMAT_VERSION, "first_version": self.first_version}
        text = json.dumps(versions | listed, indent=1, default=str)
        files.write_text(self.listing_file, text + "\n")

    @property
    def results(self) -> list[Row]:
        """A row for each cell, as the runs stand now. Only a finished one has scores."""
        _, cells, worlds = self.listing()
        return [self.row(cell, worlds) for cell in cells]

    def row(self, cell: Cell, worlds: dict[str, Row]) -> Row:
        run = self.run(cell)
        row: Row = {"variant": cell.variant, **cell.grid, "seed": cell.seed, "status": run.status}
        row |= dict.fromkeys(("frames", "seconds", "return", "success"))
        if row["status"] == "finished" and run.departure(cell.planned):
            row["status"] = "changed"
        if row["status"] != "finished":
            return row
        summary = run.summary
        row |= {"frames": summary["frames"], "seconds": summary["seconds"]}
        for world, scores in [(None, summary["test"]), *run.world_scores(worlds).items()]:
            for name, value in scores.items():
                # A domain's metric may have the name of one of the columns above.
                prefix = f"{world}/" if world is not None else "test/" * (row.get(name) is not None)
                if name != "episodes":
                    row[prefix + name] = value
        return row

    def write_results(self) -> None:
        rows = self.results
        columns = list(dict.fromkeys(name for row in rows for name in row))
        files.write_csv(self.results_file, [columns, *(map(row.get, columns) for row in rows)])

    @contextmanager
    def shared_files(self) -> Iterator[None]:
        """Shards take turns at the files that they share."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.path / ".study.lock").acquire()
        except OSError as error:
            raise InputError(f"cannot write to {self.path}: {error.strerror}") from None
        with lock:
            yield
