"""The Python interface. Heavy imports wait until the input has been checked."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from mahrl.config import limits, yaml_text
from mahrl.config.resolve import resolve, resolve_domain
from mahrl.config.schema import MAY_CHANGE_ON_RESUME, Config
from mahrl.config.sources import Layer, Source, override_layer, read_layers
from mahrl.core import scores
from mahrl.demos.store import Demonstrations
from mahrl.domains.external.settings import ExternalSettings
from mahrl.errors import InputError, as_input_error
from mahrl.evaluation.trial import Trial
from mahrl.runs import code, format_1
from mahrl.runs.changes import (
    as_begun,
    refuse_changes,
    refuse_spent_budget,
    schedule_remarks,
)
from mahrl.runs.folder import refuse_inside_results
from mahrl.runs.run import Run
from mahrl.runs.team import Team, trained_as
from mahrl.system import files, plugins
from mahrl.system.files import Location
from mahrl.system.torch_state import default_torch_state

if TYPE_CHECKING:
    from pettingzoo import ParallelEnv


class Changes(TypedDict, total=False):
    """What `evaluate` and `render` both take."""

    seed: int | None  # of the held-out episodes; by default the run's
    at: int | str | None  # which team: "kept", "last" or a frame
    without: Iterable[str]  # skills, agents or agent types to knock out
    teammates: Mapping[str, Location]  # for an agent or a type, another run whose team plays it
    trust: bool
    accept_changes: bool


@plugins.one_version()
def train(
    config: Source,
    overrides: Iterable[str] = (),
    out: Location | None = None,
    *,
    trust: bool = False,
    quiet: bool = False,
) -> Run:
    """Train from a config file, a shipped config's name or a dict, and return the finished run.

    Ctrl-C and SIGTERM write a checkpoint, then raise `Interrupted`, a KeyboardInterrupt.
    `trust` allows the code that the `config.yaml` of someone else's run names.
    """
    if out is not None:
        refuse_inside_results(out)
    return start_run(config, overrides, out, trust=trust, quiet=quiet)


def start_run(
    config: Source, overrides: Iterable[str], out: Location | None, *, trust: bool, quiet: bool
) -> Run:
    """`train`, in a folder that may be a study's cell."""
    given = override_layer(overrides)
    layers = None
    if not isinstance(config, Mapping) and Path(config).name == "config.yaml":
        layers = _vetted(Run(Path(config).parent), given, trust)
    resolved = resolve([*(layers or read_layers(config)), given])
    if resolved.init_from is not None:
        origin = Path(resolved.init_from).expanduser().absolute()
        if not Run(origin).config_file.is_file():
            raise InputError(f"init_from: {origin} is not a run's folder")
        resolved = resolved.model_copy(update={"init_from": str(origin)})
    if out is not None:
        Run(out).refuse_if_taken()
    from mahrl.runs import launch
    from mahrl.runs.inheritance import inherit

    with launch.prepared(resolved) as loop:
        inherit(loop)
        described = f"{resolved.domain.id.rpartition(':')[2]}_{resolved.method.id}"
        run = Run.create(out, described if isinstance(config, Mapping) else Path(config).stem)
        with run.writing():
            run.refuse_if_taken()
            launch.conduct(run, loop, None, True, quiet)
    return run


def _vetted(earlier: Run, given: Layer, trust: bool) -> list[Layer] | None:
    """The layers of a config that is run again, if it proves to be a run's."""
    has_run = earlier.summary_file.exists() or earlier.checkpoint_file.exists()
    with code.guard(earlier, trust or not has_run):
        code.use_copies(earlier)
        if not has_run:
            return None
        layers = format_1.stored_layers(read_layers(earlier.config_file))
        _permit_cluster(resolve(layers, training=False), given)
    return layers


def _permit_cluster(config: Config, given: Layer) -> None:
    """A cluster answers with pickles, so whoever names it must be trusted."""
    if config.ray_address and "ray_address" not in (key.lower() for key, _ in given.entries):
        plugins.permit(f"a Ray cluster, {config.ray_address} (or set ray_address yourself)")


@plugins.one_version()
def resume(
    folder: Location,
    overrides: Iterable[str] = (),
    *,
    trust: bool = False,
    accept_changes: bool = False,
    quiet: bool = False,
) -> Run:
    """Continue a run from its checkpoint, to the result that it would have had unbroken.

    Schedules stretch to a new budget. `trust` allows the code that someone else's run names;
    `accept_changes` goes on with the user's code as it is now, though it has been edited.
    """
    run, given = Run.existing(folder), override_layer(overrides)
    if not trust and (link := next(filter(Path.is_symlink, run.path.rglob("*")), None)):
        raise InputError(f"{link} is a link, and a resume would write through it; pass --trust")
    with run.writing():
        with code.guard(run, trust):
            layers = code.stored_layers(run, resuming=True, accept_changes=accept_changes)
            checkpoint = run.read_checkpoint()
            stored = resolve(layers, training=False)
            begun = (
                as_begun(yaml_text.parse(checkpoint["config"], "checkpoint"), stored)
                if checkpoint
                else stored
            )
            config = resolve([*layers, given])
            _permit_cluster(config, given)
        refuse_changes(begun, config, MAY_CHANGE_ON_RESUME, "when a run resumes")
        remarks = schedule_remarks(begun, config)
        if checkpoint:
            refuse_spent_budget(begun, config, checkpoint["loop"]["counters"])
            if checkpoint["closing"] not in (None, config.budget.frames):
                remarks.append("Its last rounds were cut to fit its budget, so they play again")
                checkpoint = run.before_closing(checkpoint)
        trained = trained_as(run)[1] if run.kept_team_file.exists() else None
        if trained and (reason := config.spec.mismatch(trained)):
            raise InputError(f"domain: the run cannot go on in the world as it is now: {reason}")
        from mahrl.runs import launch
        from mahrl.runs.inheritance import inherit

        with launch.prepared(config, trained) as loop:
            if checkpoint is None:
                inherit(loop)
            launch.conduct(
                run,
                loop,
                checkpoint,
                code.is_mine(run),
                quiet,
                accept_changes=accept_changes,
                remarks=remarks,
            )
    return run


@plugins.one_version()
def evaluate(
    folder: Location,
    overrides: Iterable[str] = (),
    *,
    episodes: int | None = None,
    trace: Location | None = None,
    **changes: Unpack[Changes],
) -> dict[str, Any]:
    """Score a run's team on held-out episodes; by default, those of the run's final test.

    `trace` is a CSV file to write every step to.
    """
    file = None if trace is None else _writable(trace, (".csv",))
    trial = Trial.of(folder, overrides, episodes=episodes, **changes)
    config = trial.config
    if file:
        with as_input_error():
            limits.check_trace(config)
    result = trial.play(trial.job(0, config.test.episodes, record=bool(file)))
    if file:
        from mahrl.evaluation.trace import trace_rows

        options = trial.make_policy(config.spec).option_names
        rows = trace_rows(config.worlds["test"], config.spec, result.transitions, options)
        files.write_csv(file, rows)
    return scores.report(result) | scores.by_variant(trial.variants())


@plugins.one_version()
def render(
    folder: Location,
    overrides: Iterable[str] = (),
    out: Location | None = None,
    *,
    episode: int = 0,
    grad_cam: bool = False,
    demos: Location | None = None,
    **changes: Unpack[Changes],
) -> None:
    """Draw one of the held-out episodes: to a .gif, .png, .svg or .pdf, or else in a window.

    `grad_cam` shows where the team looks; with `demos`, in an episode from that folder.
    """
    from mahrl.rendering.render import SUFFIXES, draw

    if episode < 0:
        raise InputError(f"episode: should be 0 or more, not {episode}")
    file = None if out is None else _writable(out, SUFFIXES)
    if demos is not None and not grad_cam:
        raise InputError("demos: applies only with --grad-cam; `demos record --movie` films them")
    trial = Trial.of(folder, overrides, **changes)
    job, world, spec = (
        trial.job(episode, 1, record=True),
        trial.config.worlds["test"],
        trial.config.spec,
    )
    if not grad_cam:
        labels = trial.make_policy(spec).option_labels({})
        return draw(world, spec, job.seeds.item(), trial.play(job).transitions, labels, file)
    from mahrl.evaluation.saliency import draw_saliency

    (team, plays), *_ = trial.teams
    if not plays.all() or team.spec.agents != spec.agents:
        raise InputError("Grad-CAM needs the run's own agents, all played by its own team")
    shown = demos is not None and Demonstrations(demos).read_for(episode, world.title, spec)
    steps = shown.frames if shown else trial.play(job).transitions
    with default_torch_state():
        return draw_saliency(team, steps, file)


@plugins.one_version()
def export(
    folder: Location, out: Location, *, at: int | str | None = None, trust: bool = False
) -> None:
    """Write a run's team as an ONNX model."""
    from mahrl.evaluation.export import exported

    file, model = _writable(out, (".onnx",)), exported(load(folder, at, trust=trust))
    with files.replacing(file) as partial:
        partial.write_bytes(model.SerializeToString())


def _writable(name: Location, suffixes: tuple[str, ...]) -> Path:
    file = Path(name).expanduser()
    if file.suffix.lower() not in suffixes or file.is_dir():
        raise InputError(f"{file}: should be a file ending in {' or '.join(suffixes)}")
    if not file.parent.is_dir():
        raise InputError(f"{file}: there is no folder {file.parent}")
    return file


def check(domain: str, overrides: Iterable[str] = (), *, timeout: float = 60) -> Iterator[str]:
    """Play a domain at random, and yield a line for each finding. A fault raises RunError.

    `overrides` set its keys, with or without `domain.` in front.
    """
    keys = [each if each.lower().startswith("domain.") else f"domain.{each}" for each in overrides]
    settings = resolve_domain(
        [Layer.of("check", {"domain.id": domain}).anchored(Path()), override_layer(keys)]
    )
    from mahrl.evaluation.checkup import findings

    with as_input_error():
        yield from findings(settings, timeout)


def load(folder: Location, at: int | str | None = None, *, trust: bool = False) -> Team:
    """A run's kept team; with `at`, its "last" champion or the team it had kept at a frame.

    `trust` allows a method's plugins in someone else's run. The domain is never imported.
    """
    return Team.read(Run.existing(folder), at, trust=trust)


@plugins.one_version()
def make(domain: str, /, **keys: Any) -> ParallelEnv:
    """A domain as a PettingZoo `ParallelEnv`. `keys` are those of a config's `domain` section."""
    drawing = {"render_mode": keys.pop("render_mode")} if "render_mode" in keys else {}
    settings = resolve_domain(
        [Layer.of("make", {"domain": {"id": domain} | keys}).anchored(Path())]
    )
    if isinstance(settings, ExternalSettings):
        from mahrl.domains.external.probe import blaming
        from mahrl.domains.external.wrappers import StepLimit

        with as_input_error(), blaming(settings):
            env, limit = settings.model_copy(update=drawing).open(), settings.max_episode_steps
        return StepLimit(env, limit) if limit else env
    from mahrl.domains.parallel_env import DomainEnv

    return DomainEnv(settings, drawing.get("render_mode"))
