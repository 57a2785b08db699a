"""The Python interface. Heavy imports wait until the input has been checked."""

from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mahrl import scores
from mahrl.config.resolve import resolve, resolve_domain, test_world
from mahrl.config.schema import Config
from mahrl.config.sources import Layer, Source, override_layer, read_layers
from mahrl.errors import InputError
from mahrl.jobs import Job
from mahrl.runs.folder import Location, Run
from mahrl.runs.team import Team
from mahrl.seeds import episode_seeds

if TYPE_CHECKING:
    from mahrl.domains.parallel_env import DomainEnv

_MAY_CHANGE_ON_RESUME = ("budget", "workers", "executor", "device", "worker_timeout", "checkpoint")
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
    resolved = resolve([*read_layers(config), override_layer(overrides)])
    if resolved.init_from is not None:
        origin = Path(resolved.init_from).expanduser().absolute()
        if not Run(origin).config_file.is_file():
            raise InputError(f"init_from: {origin} is not a run's folder")
        resolved = resolved.model_copy(update={"init_from": str(origin)})
    if out is not None:
        Run(out).refuse_if_taken()
    from mahrl.runs import launch

    with launch.prepared(resolved) as loop:
        launch.inherit(loop)
        described = f"{resolved.domain.id}_{resolved.method.id}"
        run = Run.create(out, described if isinstance(config, Mapping) else Path(config).stem)
        with run.writing():
            run.refuse_if_taken()
            launch.conduct(run, loop, None, quiet)
    return run


def resume(folder: Location, overrides: Iterable[str] = (), *, quiet: bool = False) -> Run:
    """Continue a run from its checkpoint, to the result that it would have had unbroken."""
    run = Run.existing(folder)
    with run.writing():
        layers = read_layers(run.config_file)
        config = resolve([*layers, override_layer(overrides)])
        checkpoint = run.read_checkpoint()
        begun = resolve(
            [Layer.of("checkpoint", checkpoint["config"])] if checkpoint else layers, training=False
        )
        _refuse_changes(begun, config, _MAY_CHANGE_ON_RESUME, "when a run resumes")
        from mahrl.runs import launch

        with launch.prepared(config) as loop:
            if checkpoint is None:
                launch.inherit(loop)
            launch.conduct(run, loop, checkpoint, quiet)
    return run


def evaluate(
    folder: Location,
    overrides: Iterable[str] = (),
    *,
    episodes: int | None = None,
    seed: int | None = None,
    at: int | str | None = None,
) -> dict[str, Any]:
    """Score a run's team on held-out episodes; by default, those of the run's final test."""
    run = Run.existing(folder)
    team = Team.read(run, at)
    stored = resolve(
        [*read_layers(run.config_file), Layer.of("eval", {"workers": 0})], training=False
    )
    tree = stored.as_tree() | {"domain": test_world(stored).model_dump(mode="json")}
    tree["test"]["domain"] = {}
    given = {"test.episodes": episodes, "seed": seed}
    options = Layer.of("eval", {key: value for key, value in given.items() if value is not None})
    layers = [Layer.of(str(run.config_file), tree), override_layer(overrides), options]
    config = resolve(layers, training=False)
    _refuse_changes(stored, config, _MAY_CHANGE_FOR_EVAL, "for a team that is already trained")
    if reason := config.spec.mismatch(team.spec):
        raise InputError(f"domain: the team could not act in this world: {reason}")
    from mahrl.runs import launch

    seeds = episode_seeds(config.seed, "test", 0, config.test.episodes)
    with closing(
        launch.open_executor(config.model_copy(update={"method": team.method}))
    ) as executor:
        executor.submit(Job.greedy(team.parameters, seeds, "test").split(len(team.spec.agents)))
        return scores.report(executor.collect())


def load(folder: Location, at: int | str | None = None) -> Team:
    """A run's kept team; with `at`, its "last" champion or the team it had kept at a frame."""
    return Team.read(Run.existing(folder), at)


def make(domain: str, **keys: Any) -> "DomainEnv":
    """A domain as a PettingZoo `ParallelEnv`. `keys` are those of a config's `domain` section."""
    settings = resolve_domain([Layer.of("make", {"domain": {"id": domain} | keys})])
    from mahrl.domains.parallel_env import DomainEnv

    return DomainEnv(settings)


def _refuse_changes(old: Config, new: Config, allowed: tuple[str, ...], when: str) -> None:
    for section, before in old.as_tree().items():
        path, after = [section], new.as_tree()[section]
        if section in allowed or _same(before, after):
            continue
        while isinstance(before, dict) and isinstance(after, dict) and list(before) == list(after):
            path.append(next(key for key in before if not _same(before[key], after[key])))
            before, after = before[path[-1]], after[path[-1]]
        raise InputError(
            f"{'.'.join(path)}: cannot change {when}; only {', '.join(allowed)} can. "
            "To train on under other settings, start a new run with init_from"
        )


def _same(one: Any, other: Any) -> bool:
    return repr(one) == repr(other)  # the order of types matters, which == on dicts ignores
