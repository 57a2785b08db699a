"""The `mahrl` command: a thin shell around the Python interface."""

import atexit
import ctypes
import gc
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer

import mahrl

app = typer.Typer(
    help=mahrl.__doc__,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

demos = typer.Typer(help="Record and list demonstrations.", no_args_is_help=True)
app.add_typer(demos, name="demos")

Folder = Annotated[str, typer.Argument(metavar="DIR", help="A run's folder.")]
Overrides = Annotated[
    list[str] | None,
    typer.Argument(metavar="[key=value]...", help="Dotted overrides, such as budget.frames=2e6."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print only JSON on stdout.")]
Trust = Annotated[bool, typer.Option("--trust", help="Run the code that someone else's run names.")]
Seed = Annotated[int | None, typer.Option(help="By default, the run's seed.")]
At = Annotated[str, typer.Option(help="Which team: kept, last or a frame.")]
Without = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="Knock out a skill, an agent or a type.")
]
Teammates = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=DIR", help="Have another run's team play an agent or a type."),
]
AcceptChanges = Annotated[
    bool, typer.Option("--accept-changes", help="Use your code as it is now, though edited.")
]


@contextmanager
def _exit_status() -> Iterator[None]:
    try:
        yield
    except (mahrl.InputError, mahrl.RunError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        raise typer.Exit(2 if isinstance(error, mahrl.InputError) else 1) from None
    except KeyboardInterrupt as interrupt:
        print(str(interrupt) or "interrupted", file=sys.stderr)
        raise typer.Exit(130) from None


def _command(group: typer.Typer, name: str | None = None) -> Callable[[Any], Any]:
    return lambda function: group.command(name)(_exit_status()(function))


@contextmanager
def _only_json(as_json: bool) -> Iterator[None]:
    """What a plugin prints, from Python or from C, must not spoil the JSON."""
    if not as_json:
        yield
        return
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        ctypes.CDLL(None).fflush(None)
        os.dup2(stdout, 1)
        os.close(stdout)


def _by_name(teammates: list[str] | None) -> dict[str, str]:
    for given in teammates or ():
        if "=" not in given:
            raise mahrl.InputError(f"--teammate {given!r} should be NAME=DIR, such as uav_1=runs/b")
    return dict(given.split("=", 1) for given in teammates or ())


def _print_summary(finished: mahrl.Run) -> None:
    print(json.dumps(finished.summary | {"folder": str(finished.path)}))


@_command(app)
def run(
    config: Annotated[str, typer.Argument(help="A YAML file, or a shipped config's name.")],
    overrides: Overrides = None,
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="The run's folder; by default new, in runs/.")
    ] = None,
    trust: Trust = False,
    as_json: AsJson = False,
) -> None:
    """Train a team."""
    with _only_json(as_json):
        finished = mahrl.train(config, overrides or (), out, trust=trust, quiet=as_json)
    if as_json:
        _print_summary(finished)


@_command(app)
def resume(
    folder: Folder,
    overrides: Overrides = None,
    trust: Trust = False,
    accept_changes: AcceptChanges = False,
    as_json: AsJson = False,
) -> None:
    """Continue a run where it stopped."""
    with _only_json(as_json):
        finished = mahrl.resume(
            folder, overrides or (), trust=trust, accept_changes=accept_changes, quiet=as_json
        )
    if as_json:
        _print_summary(finished)


@_command(app, "eval")
def evaluate(
    folder: Folder,
    overrides: Overrides = None,
    episodes: Annotated[
        int | None, typer.Option(help="By default, the run's test.episodes.")
    ] = None,
    seed: Seed = None,
    at: At = "kept",
    without: Without = None,
    teammate: Teammates = None,
    trace: Annotated[str | None, typer.Option(metavar="FILE.csv", help="Save every step.")] = None,
    trust: Trust = False,
    accept_changes: AcceptChanges = False,
    as_json: AsJson = False,
) -> None:
    """Score a run's team, in its own world or a changed one."""
    from mahrl.core.scores import describe
    from mahrl.runs.folder import RunFolder
    from mahrl.runs.team import trained_as

    with _only_json(as_json):
        scores = mahrl.evaluate(
            folder,
            overrides or (),
            episodes=episodes,
            seed=seed,
            at=at,
            without=without or (),
            teammates=_by_name(teammate),
            trace=trace,
            trust=trust,
            accept_changes=accept_changes,
        )
    sides = trained_as(RunFolder(folder))[1].sides
    print(json.dumps(scores) if as_json else describe(scores, sides))


@_command(app)
def render(
    folder: Folder,
    overrides: Overrides = None,
    out: Annotated[
        str | None,
        typer.Option(
            "-o", "--out", metavar="FILE", help="A .gif, .png, .svg or .pdf; else a window."
        ),
    ] = None,
    episode: Annotated[int, typer.Option(help="Its number among the held-out episodes.")] = 0,
    grad_cam: Annotated[
        bool, typer.Option("--grad-cam", help="Show where a convolutional team looks.")
    ] = False,
    demos: Annotated[
        str | None, typer.Option(metavar="DIR", help="Take Grad-CAM's episode from demonstrations.")
    ] = None,
    seed: Seed = None,
    at: At = "kept",
    without: Without = None,
    teammate: Teammates = None,
    trust: Trust = False,
    accept_changes: AcceptChanges = False,
) -> None:
    """Draw an episode of a run's team."""
    mahrl.render(
        folder,
        overrides or (),
        out,
        episode=episode,
        grad_cam=grad_cam,
        demos=demos,
        seed=seed,
        at=at,
        without=without or (),
        teammates=_by_name(teammate),
        trust=trust,
        accept_changes=accept_changes,
    )


@_command(app)
def export(
    folder: Folder,
    out: Annotated[str, typer.Option("-o", "--out", metavar="FILE.onnx", help="The model.")],
    at: At = "kept",
    trust: Trust = False,
) -> None:
    """Write a run's team as an ONNX model, for use without mahrl."""
    mahrl.export(folder, out, at=at, trust=trust)


@_command(app)
def ablate(
    study: Annotated[str, typer.Argument(help="A YAML file, or a shipped study's name.")],
    out: Annotated[str, typer.Option(metavar="DIR", help="The study's folder.")],
    overrides: Overrides = None,
    jobs: Annotated[int | None, typer.Option(help="Cells at once; by default, one a core.")] = None,
    shard: Annotated[str | None, typer.Option(metavar="I/N", help="Take every Nth cell.")] = None,
    look: Annotated[
        bool, typer.Option("--dry-run", "--status", help="Only check the cells and list them.")
    ] = False,
    redo_changed: Annotated[
        bool, typer.Option("--redo-changed", help="Set aside changed cells, and run them anew.")
    ] = False,
    trust: Trust = False,
    accept_changes: AcceptChanges = False,
) -> None:
    """Run a study's unfinished cells."""
    from mahrl.studies.ablation import in_shard, survey

    if look:
        print(*survey(study, out, overrides or (), shard), sep="\n")
        return
    flags = {"redo_changed": redo_changed, "trust": trust, "accept_changes": accept_changes}
    folder = mahrl.ablate(study, out, overrides or (), jobs=jobs, shard=shard, **flags)
    if failed := sum(row["status"] == "failed" for row in in_shard(folder.results, shard)):
        raise mahrl.RunError(f"{failed} of the cells failed; each one's failure.txt says why")


@_command(app)
def report(
    folder: Annotated[str, typer.Argument(metavar="DIR", help="A study's folder, or a run's.")],
    out: Annotated[str | None, typer.Option(metavar="DIR", help="Another place to write.")] = None,
    solved: Annotated[
        float | None, typer.Option(help="The success that solves the task (0.9), or else return.")
    ] = None,
) -> None:
    """Write report.html, with figures and tables for a paper beside it."""
    print(mahrl.report(folder, out, solved=solved))


@_command(app)
def check(
    domain: Annotated[str, typer.Argument(help="A domain's id, such as my_file.py:factory.")],
    overrides: Overrides = None,
    timeout: Annotated[float, typer.Option(min=0.001, help="Seconds for each few episodes.")] = 60,
) -> None:
    """Check that a domain can be trained on, and say by which methods."""
    for line in mahrl.check(domain, overrides or (), timeout=timeout):
        print(line, flush=True)


@_command(demos)
def record(
    world: Annotated[str, typer.Argument(help="A domain's id, a config, or a run's folder.")],
    out: Annotated[str, typer.Option(metavar="DIR", help="The folder that episodes are added to.")],
    overrides: Overrides = None,
    by: Annotated[
        str | None, typer.Option(help="keyboard, script, random, or team (the default for a run).")
    ] = None,
    episodes: Annotated[int, typer.Option(help="How many.")] = 1,
    seed: Annotated[int, typer.Option(help="Of the episodes' worlds.")] = 0,
    movie: Annotated[bool, typer.Option("--movie", help="Write a GIF beside each.")] = False,
    agent: Annotated[str | None, typer.Option(help="Who the keyboard steers.")] = None,
    key: Annotated[
        list[str] | None, typer.Option(metavar="KEYS=N", help="Bind keys, such as up+space=3.")
    ] = None,
    fps: Annotated[float | None, typer.Option(help="Steps a second; by default 15.")] = None,
    seconds: Annotated[float | None, typer.Option(help="The limit on an episode.")] = None,
    trust: Trust = False,
) -> None:
    """Record episodes from the keyboard, a run's team, a script or random play."""
    keys = {}
    for given in key or ():
        held, _, action = given.rpartition("=")
        if not action.removeprefix("-").isdecimal():
            raise mahrl.InputError(f"--key {given!r} should be KEYS=N, such as left=0")
        keys[held] = int(action)
    controls = {"agent": agent, "keys": keys or None, "fps": fps, "seconds": seconds}
    options: dict[str, Any] = {"by": by, "episodes": episodes, "seed": seed, "movie": movie}
    options |= {name: value for name, value in controls.items() if value is not None}
    mahrl.record(world, out, overrides or (), trust=trust, **options)


@_command(demos, "list")
def list_demos(
    folder: Annotated[str, typer.Argument(metavar="DIR", help="A folder of demonstrations.")],
    as_json: AsJson = False,
) -> None:
    """List each episode's domain, source, return, length, duration and date."""
    from mahrl.demos.store import as_lines

    rows = mahrl.Demonstrations(folder).catalogue()
    print(json.dumps(rows) if as_json else "\n".join(as_lines(rows)))


@app.command("list")
def list_everything(as_json: AsJson = False) -> None:
    """List the domains, methods, parts, and shipped configs and studies."""
    from mahrl.config.catalogue import catalogue

    groups = catalogue()
    if as_json:
        print(json.dumps(groups))
        return
    width = max(len(name) for entries in groups.values() for name in entries)
    for group, entries in groups.items():
        print(f"{group}:")
        for name, about in entries.items():
            print(f"  {name:{width}}  {about}")


def main() -> None:
    # Torch and numba make so many lasting objects that collecting them slows start-up and exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    app(prog_name="mahrl")
