"""`mahrl ablate`: finds what a study still lacks, and runs it."""

import itertools
import logging
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mahrl.config import limits, yaml_text
from mahrl.config.schema import MAY_CHANGE_ON_RESUME, Config
from mahrl.config.sources import Source
from mahrl.core.scores import figure
from mahrl.errors import InputError, Interrupted
from mahrl.runs import code
from mahrl.runs.archive import FileArchive
from mahrl.runs.changes import as_begun, first_change
from mahrl.runs.folder import RunFolder, refuse_inside_results
from mahrl.runs.signals import stop_requests
from mahrl.studies.cell import Order, carry_out
from mahrl.studies.design import Design, read_design
from mahrl.studies.folder import Cell, CellRun, Row, Study, horizon_of
from mahrl.studies.on_ray import on_ray
from mahrl.studies.pool import in_parallel
from mahrl.system import files, machine, plugins
from mahrl.system.files import Location

log = logging.getLogger(__name__)


MOST_TASKS = 1000  # handed to Ray at once, which runs as many as it has CPUs for
CELL_BYTES = 500 * 2**20  # a process with torch and numba, before its run's own needs

# Keys that do not make a cell another experiment. The horizon is compared by its effect.
_INCIDENTAL = tuple(name for name in MAY_CHANGE_ON_RESUME if name != "budget")


@plugins.one_version()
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
    `redo_changed` sets aside cells whose config or code has changed, and starts them again.
    """
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs: should be 1 or more, not {jobs}")
    design, folder = _opened(study, overrides, out)
    ours, sources = in_shard(design.cells, shard), _sources(folder, design)
    with folder.shared_files():
        _set_aside_changed(folder, design, sources, redo_changed, accept_changes)
        for cell, _ in design.cells:
            if (run := folder.run(cell)).status == "pending" and (mark := sources[cell.label]):
                run.path.mkdir(parents=True, exist_ok=True)
                files.write_text(run.sources_file, mark)
        planned = [_planned(folder, cell, config) for cell, config in design.cells]
        folder.write_listing(design.name, planned, design.worlds)
        folder.write_results()
    due = {
        str(run.path.absolute()): (cell, config)
        for cell, config in ours
        if not _is_done(run := folder.run(cell), design)
    }
    used = plugins.in_use()
    orders = [
        Order(
            path,
            yaml_text.dump(config.as_tree() | {"executor": "pipes"}),
            design.worlds,
            trust,
            accept_changes,
            used,
            config.device,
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
    with plugins.one_version():
        design, folder = _opened(study, overrides, out)
        sources, plans = _sources(folder, design), _earlier_plans(folder)
        changes = [
            (cell, _change(folder.run(cell), config, sources[cell.label], plans.get(cell.folder)))
            for cell, config in in_shard(design.cells, shard)
        ]
    for cell, change in changes:
        yield (
            f"{cell.label}, seed {cell.seed}: changed: {change}"
            if change
            else describe(folder, cell)
        )


def _planned(folder: Study, cell: Cell, config: Config) -> Cell:
    """A finished cell stands with the code that it ran, whose changes the user has accepted."""
    run, tree = folder.run(cell), config.as_tree()
    hashes = code.stored_hashes(run) if run.status == "finished" else code.hashes(tree)
    planned = {"budget": tree["budget"], "horizon": horizon_of(tree), "code": hashes}
    return replace(cell, planned=planned)


def _earlier_plans(folder: Study) -> dict[str, Row]:
    with suppress(InputError):  # the study is new, or its listing will be written anew
        return {cell.folder: cell.planned for cell in folder.listing()[1]}
    return {}


def _opened(study: Source, overrides: Iterable[str], out: Location) -> tuple[Design, Study]:
    folder = Study(out)
    design = read_design(study, overrides, began_in_format_1=folder.first_version == 1)
    is_anothers = folder.results_file.exists() and not folder.listing_file.exists()
    if folder.path.is_file() or RunFolder(out).config_file.exists() or is_anothers:
        raise InputError(f"{folder.path} holds other results; choose another folder")
    refuse_inside_results(out)
    return design, folder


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
    return line if row["return"] is None else f"{line}, return {figure(row['return'])}"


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


def in_shard[T](cells: list[T], shard: str | None) -> list[T]:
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


def _change(
    run: CellRun,
    config: Config,
    sources: str | None,
    planned: Row | None,
    accept_changes: bool = False,
) -> str | None:
    """What differs between a cell's folder and the config that the study now gives it."""
    if not run.config_file.exists():
        return None
    try:
        begun = as_begun(yaml_text.read(run.config_file), config)
    except InputError:
        return "its domain, its method or one of their parts"
    key = first_change(begun, config, _INCIDENTAL)
    if begun.schedule_horizon != config.schedule_horizon:
        return key or "horizon"
    if sources and run.sources_file.exists() and run.sources_file.read_text() != sources:
        return key or "version of the runs or demonstrations it names"
    if (departure := run.departure(planned or {})) in ("budget", "horizon"):
        # Stretched midway, its schedules were those of neither budget.
        return key or f"{departure} before it was resumed"
    edited = None if accept_changes else code.edited_file(run, config.as_tree())
    return key or edited


def _set_aside_changed(
    folder: Study, design: Design, sources: dict[str, str | None], redo: bool, accept_changes: bool
) -> None:
    plans = _earlier_plans(folder)
    for cell, config in design.cells:
        run, planned = folder.run(cell), plans.get(cell.folder)
        if not (change := _change(run, config, sources[cell.label], planned, accept_changes)):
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
