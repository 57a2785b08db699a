"""The Python interface. Heavy imports wait until the input has been checked."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mahrl import scores
from mahrl.config import yaml_text
from mahrl.config.resolve import resolve, resolve_domain, test_world
from mahrl.config.schema import MAY_CHANGE_ON_RESUME
from mahrl.config.sources import Layer, Source, override_layer, read_layers
from mahrl.domains.external.settings import ExternalSettings
from mahrl.errors import InputError, SettingError
from mahrl.jobs import Job
from mahrl.runs import code
from mahrl.runs.changes import as_begun, refuse_changes
from mahrl.runs.folder import Location, Run
from mahrl.runs.team import Team, trained_as
from mahrl.seeds import episode_seeds

if TYPE_CHECKING:
    from pettingzoo import ParallelEnv

_MAY_CHANGE_FOR_EVAL = ("domain", "test", "seed", "workers", "executor", "worker_timeout")


def train(
    config: Source,
    overrides: Iterable[str] = (),
    out: Location | None = None,
    *,
    quiet: bool = False,
) -> Run:
    """Train from a config file, a shipped config's name or a dict, and return the finished run.

    Ctrl-C and SIGTERM write a checkpoint, then raise `Interrupted`, a KeyboardInterrupt.
    """
    if not isinstance(config, Mapping) and Path(config).name == "config.yaml":
        code.find_homes(Run(Path(config).parent))
    resolved = resolve([*read_layers(config), override_layer(overrides)])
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


def resume(
    folder: Location,
    overrides: Iterable[str] = (),
    *,
    trust: bool = False,
    accept_changes: bool = False,
    quiet: bool = False,
) -> Run:
    """Continue a run from its checkpoint, to the result that it would have had unbroken.

    `trust` allows the code that someone else's run names; `accept_changes`, an edited plugin file.
    """
    run = Run.existing(folder)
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
            horizon = begun.schedule_horizon
            pinned = Layer.of("resume", {"horizon": horizon.as_tree()})
            config = resolve([*layers, pinned, override_layer(overrides)])
        begun = begun.model_copy(update={"horizon": horizon})
        refuse_changes(begun, config, MAY_CHANGE_ON_RESUME, "when a run resumes")
        if run.kept_team_file.exists() and (reason := config.spec.mismatch(trained_as(run)[1])):
            raise InputError(f"domain: the run cannot go on in the world as it is now: {reason}")
        from mahrl.runs import launch
        from mahrl.runs.inheritance import inherit

        with launch.prepared(config) as loop:
            if checkpoint is None:
                inherit(loop)
            launch.conduct(run, loop, checkpoint, code.is_mine(run), quiet)
    return run


def evaluate(
    folder: Location,
    overrides: Iterable[str] = (),
    *,
    episodes: int | None = None,
    seed: int | None = None,
    at: int | str | None = None,
    trust: bool = False,
    accept_changes: bool = False,
) -> dict[str, Any]:
    """Score a run's team on held-out episodes; by default, those of the run's final test."""
    run = Run.existing(folder)
    team = Team.read(run, at, trust=trust, accept_changes=accept_changes)
    with code.guard(run, trust):
        layers = code.stored_layers(run, resuming=False, accept_changes=accept_changes)
        stored = resolve([*layers, Layer.of("eval", {"workers": 0})], training=False)
    tree = stored.as_tree() | {"domain": test_world(stored).as_tree()}
    tree["test"]["domain"] = {}
    given = {"test.episodes": episodes, "seed": seed}
    options = Layer.of("eval", {key: value for key, value in given.items() if value is not None})
    layers = [Layer.of(str(run.config_file), tree), override_layer(overrides), options]
    config = resolve(layers, training=False)
    refuse_changes(stored, config, _MAY_CHANGE_FOR_EVAL, "for a team that is already trained")
    if reason := config.spec.mismatch(team.spec):
        raise InputError(f"domain: the team could not act in this world: {reason}")
    from mahrl.runs import launch

    job = Job.greedy(
        team.parameters, episode_seeds(config.seed, "test", 0, config.test.episodes), "test"
    )
    as_trained = config.model_copy(update={"method": team.method})
    with closing(launch.open_executor(as_trained, team.spec)) as executor:
        executor.submit(job.split(config.worlds["test"].batch_episodes(team.spec)))
        return scores.report(executor.collect())


def check(domain: str, overrides: Iterable[str] = (), *, timeout: float = 60) -> Iterator[str]:
    """Play a domain at random, and yield a line for each finding. A fault raises RunError.

    `overrides` set its keys, with or without `domain.` in front.
    """
    keys = [each if each.lower().startswith("domain.") else f"domain.{each}" for each in overrides]
    settings = resolve_domain(
        [Layer.of("check", {"domain.id": domain}).anchored(Path()), override_layer(keys)]
    )
    from mahrl.checkup import findings

    with _as_input_error():
        yield from findings(settings, timeout)


def load(folder: Location, at: int | str | None = None, *, trust: bool = False) -> Team:
    """A run's kept team; with `at`, its "last" champion or the team it had kept at a frame.

    `trust` allows a method's plugins in someone else's run. The domain is never imported.
    """
    return Team.read(Run.existing(folder), at, trust=trust)


def make(domain: str, /, **keys: Any) -> "ParallelEnv":
    """A domain as a PettingZoo `ParallelEnv`. `keys` are those of a config's `domain` section."""
    settings = resolve_domain(
        [Layer.of("make", {"domain": {"id": domain} | keys}).anchored(Path())]
    )
    if isinstance(settings, ExternalSettings):
        from mahrl.domains.external.opening import StepLimit
        from mahrl.domains.external.probe import blaming

        with _as_input_error(), blaming(settings):
            env, limit = settings.open(), settings.max_episode_steps
        return StepLimit(env, limit) if limit else env
    from mahrl.domains.parallel_env import DomainEnv

    return DomainEnv(settings)


@contextmanager
def _as_input_error() -> Iterator[None]:
    try:
        yield
    except SettingError as problem:
        raise InputError(f"{problem.key}: {problem.reason}") from None
