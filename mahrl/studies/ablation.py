"""`mahrl ablate`: finds what a study still lacks, and runs it."""

import itertools
import logging
import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from mahrl import files, machine
from mahrl.config import limits, yaml_text
from mahrl.config.schema import MAY_CHANGE_ON_RESUME, Config
from mahrl.config.sources import Source
from mahrl.errors import InputError, Interrupted
from mahrl.files import Location
from mahrl.runs import code
from mahrl.runs.archive import FileArchive
from mahrl.runs.changes import as_begun, first_change
from mahrl.runs.folder import Run
from mahrl.runs.signals import stop_requests
from mahrl.studies.cell import Order, carry_out
from mahrl.studies.design import Design, read_design
from mahrl.studies.folder import Cell, CellRun, Study
from mahrl.studies.on_ray import on_ray
from mahrl.studies.pool import in_parallel

log = logging.getLogger(__name__)

T = TypeVar("T")

MOST_TASKS = 1000  # handed to Ray at once, which runs as many as it has CPUs for
CELL_BYTES = 500 * 2**20  # a process with torch and numba, before its run's own needs

# Keys that do not make a cell another experiment. `resume` writes the horizon down.
_INCIDENTAL = (*(name for name in MAY_CHANGE_ON_RESUME if name != "budget"), "horizon")


def ablate(
    study: Source,
    out: Location,
    overrides: Iterable[str] = (),
    *,
    jobs: int | None = None,
    shard: str | None = None,
    redo_changed: bool = False,
    trust: bool = False,
    accept_changes: bool = False,
    quiet: bool = False,
) -> Study:
    """Run the cells of a study that are not finished yet. Failed ones show in its `results`.

    `study` is a file, a shipped study's name or a dict. `shard`, "I/N", takes every Nth cell.
    `redo_changed` sets aside cells whose config has changed, and starts them again.
    """
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs: should be 1 or more, not {jobs}")
    design, folder = read_design(study, overrides), _folder(out)
    ours, sources = in_shard(design.cells, shard), _sources(folder, design)
    with folder.shared_files():
        _set_aside_changed(folder, design, sources, redo_changed, accept_changes)
        for cell, _ in design.cells:
            if (run := folder.run(cell)).status == "pending" and (mark := sources[cell.label]):
                run.path.mkdir(parents=True, exist_ok=True)
                files.write_text(run.sources_file, mark)
        folder.write_listing(design.name, [cell for cell, _ in design.cells], design.worlds)
        folder.write_results()
    due = {
        str(run.path.absolute()): (cell, config)
        for cell, config in ours
        if not _is_done(run := folder.run(cell), design)
    }
    orders = [
        Order(
            path,
            yaml_text.dump(config.as_tree() | {"executor": "pipes"}),
            design.worlds,
            trust,
            accept_changes,
        )
        for path, (_, config) in due.items()
    ]
    configs = [config for _, config in due.values()]
    say = log.info if quiet else lambda text: print(text, flush=True)
    say(f"{len(due)} of {len(design.cells)} cells to run in {folder.path}")
    try:
        for done, order in enumerate(_run(orders, configs, jobs), 1):
            say(f"[{done}/{len(orders)}] {describe(folder, due[order.folder][0])}")
    except KeyboardInterrupt:
        raise Interrupted("interrupted; run the same command again to continue") from None
    finally:
        with folder.shared_files():
            folder.write_results()
    say(f"Wrote {folder.results_file}. Next: mahrl report {shlex.quote(str(folder.path))}")
    return folder


def survey(
    study: Source, out: Location, overrides: Iterable[str] = (), shard: str | None = None
) -> Iterator[str]:
    """Check every cell, and yield a line on how each stands. Nothing is run or written."""
    design, folder = read_design(study, overrides), _folder(out)
    sources = _sources(folder, design)
    for cell, config in in_shard(design.cells, shard):
        change = _change(folder.run(cell), config, sources[cell.label], accept_changes=False)
        yield (
            f"{cell.label}, seed {cell.seed}: changed: {change}"
            if change
            else describe(folder, cell)
        )


def _folder(out: Location) -> Study:
    folder = Study(out)
    is_anothers = folder.results_file.exists() and not folder.listing_file.exists()
    if folder.path.is_file() or Run(out).config_file.exists() or is_anothers:
        raise InputError(f"{folder.path} holds other results; choose another folder")
    return folder


def _sources(folder: Study, design: Design) -> dict[str, str | None]:
    """Each condition's fingerprint. Sources may be gone once all its cells have begun."""
    waiting = {c.label for c, _ in design.cells if not folder.run(c).config_file.exists()}
    marks: dict[str, str | None] = {}
    for label, config in {cell.label: config for cell, config in design.cells}.items():
        try:
            marks[label] = FileArchive(config).fingerprint()
        except InputError as error:
            if label in waiting:
                raise InputError(f"{error} (in {label})") from None
            marks[label] = None
    return marks


def describe(folder: Study, cell: Cell) -> str:
    row, run = folder.row(cell, {}), folder.run(cell)
    line = f"{cell.label}, seed {cell.seed}: {row['status']}"
    if run.failure_file.exists():
        return f"{line}: {run.failure_file.read_text('utf-8').strip().partition(chr(10))[0]}"
    return line if row["return"] is None else f"{line}, return {row['return']:.3f}"


def _run(orders: list[Order], configs: list[Config], jobs: int | None) -> Iterator[Order]:
    if any("__main__:" in order.config for order in orders):  # such code lives only here
        for order in orders:
            carry_out(order)
            yield order
        return
    with stop_requests() as stop:
        if cluster := next((each for each in configs if each.executor == "ray"), None):
            yield from on_ray(
                orders, cluster.ray_address, jobs or MOST_TASKS, _cores_each(configs), stop
            )
        else:
            yield from in_parallel(
                orders, min(jobs or _useful_jobs(configs), len(orders) or 1), stop
            )
    if stop.is_set():
        raise KeyboardInterrupt


def in_shard(cells: list[T], shard: str | None) -> list[T]:
    """Shard N of N is shard 0, so an array may count from either."""
    if shard is None:
        return cells
    match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", shard)
    if not match or not int(match[1]) <= int(match[2]) > 0:
        raise InputError(f"shard: should be I/N with I from 0 to N, such as 3/8; not {shard!r}")
    number, count = map(int, match.groups())
    return cells[number % count :: count]


def _is_done(run: CellRun, design: Design) -> bool:
    return run.status == "finished" and len(run.world_scores(design.worlds)) == len(design.worlds)


def _cores_each(configs: list[Config]) -> int:
    return max([1, *(each.workers for each in configs if each.workers != "auto")])


def _useful_jobs(configs: list[Config]) -> int:
    need = max((sum(limits.memory_needs(each, True).values()) for each in configs), default=0)
    by_memory = machine.memory_limit() // (CELL_BYTES + need)
    return max(min(machine.cores() // _cores_each(configs), by_memory), 1)


def _change(run: CellRun, config: Config, sources: str | None, accept_changes: bool) -> str | None:
    """What differs between a cell's folder and the config that the study now gives it."""
    if not run.config_file.exists():
        return None
    try:
        begun = as_begun(yaml_text.read(run.config_file), config)
    except InputError:
        return "its domain, its method or one of their parts"
    if begun.schedule_horizon != config.schedule_horizon:
        return first_change(begun, config, _INCIDENTAL) or "horizon"
    if sources and run.sources_file.exists() and run.sources_file.read_text() != sources:
        return (
            first_change(begun, config, _INCIDENTAL)
            or "version of the runs or demonstrations it names"
        )
    edited = None if accept_changes else code.edited_file(run, config.as_tree())
    return first_change(begun, config, _INCIDENTAL) or edited


def _set_aside_changed(
    folder: Study, design: Design, sources: dict[str, str | None], redo: bool, accept_changes: bool
) -> None:
    for cell, config in design.cells:
        if not (
            change := _change(run := folder.run(cell), config, sources[cell.label], accept_changes)
        ):
            continue
        if not redo:
            raise InputError(
                f"{run.path} was run with another {change}. Choose another folder, or pass "
                "--redo-changed to move such cells to superseded/ and run them afresh"
                + (", or --accept-changes to keep them" if change.endswith(".py") else "")
            )
        places = (Path(folder.path, "superseded", str(n), cell.folder) for n in itertools.count(1))
        place = next(each for each in places if not each.exists())
        place.parent.mkdir(parents=True, exist_ok=True)
        with run.writing():
            run.path.rename(place)
