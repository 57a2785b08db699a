"""`mahrl demos record`."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from mahrl.config.resolve import resolve, resolve_domain
from mahrl.config.sources import Layer, Source, override_layer, read_layers, shipped
from mahrl.core.seeds import episode_seeds
from mahrl.demos.store import Demonstration, Demonstrations
from mahrl.domains.base import DomainSettings
from mahrl.errors import InputError, Interrupted, as_input_error, suggest
from mahrl.evaluation.trial import Trial
from mahrl.runs.folder import RunFolder
from mahrl.runs.signals import stop_requests
from mahrl.system.files import Location

PLAYERS = ("keyboard", "script", "random", "team")
MOST = 1_000_000  # episodes, frames a second, or seconds


def record(
    world: Source,
    out: Location,
    overrides: Iterable[str] = (),
    *,
    by: str | None = None,
    episodes: int = 1,
    seed: int = 0,
    movie: bool = False,
    trust: bool = False,
    quiet: bool = False,
    **controls: Any,
) -> Demonstrations:
    """Add episodes to the folder `out`. `world` is a domain's id, a config, or a run's folder.

    `by` is "keyboard", "script", "random" or "team"; by default a run's team, else the keyboard.
    The keyboard's `controls` are `agent`, `keys`, `fps` and `seconds`.
    """
    is_run = not isinstance(world, Mapping) and RunFolder(world).config_file.exists()
    trial = Trial.of(world, overrides, trust=trust) if is_run else None  # type: ignore[arg-type]
    domain = trial.config.worlds["test"] if trial else _domain(world, overrides)
    player = (by or ("team" if trial else "keyboard")).lower()
    _check(player, trial, domain, episodes, controls)

    from mahrl.demos.recorder import Recorder
    from mahrl.policies.baselines import RandomPolicy, ScriptedPolicy

    source = f"run {Path(str(world)).expanduser().resolve().name}" if player == "team" else player
    recorder, folder = Recorder(domain, source), Demonstrations(out)
    with RunFolder.create(folder.path, "").writing(), stop_requests() as stop:
        first = max(folder.numbers(), default=-1) + 1
        seeds = episode_seeds(seed, "train", first, episodes)
        takes: Iterator[tuple[int, Demonstration]]
        if player == "keyboard":
            from mahrl.demos.keyboard import Controls, typed

            takes = typed(recorder, seeds, Controls(**controls), stop)
        else:
            baseline = ScriptedPolicy if player == "script" else RandomPolicy
            make_policy = trial.make_policy if trial and player == "team" else baseline
            takes = enumerate(recorder.played(make_policy(recorder.spec), seeds))
        recorded = set()
        for place, episode in takes:
            folder.write(first + place, episode)
            recorded.add(first + place)
            if stop.is_set() and player != "keyboard":
                break
        for number in recorded if movie else ():
            _film(domain, folder, number)
    if not quiet:
        print(f"Recorded {len(recorded)} of {episodes} episodes in {folder.path}")
    if stop.is_set():
        raise Interrupted("interrupted; what was played is saved")
    return folder


def _domain(world: Source, overrides: Iterable[str]) -> DomainSettings:
    given = override_layer(overrides)
    for key, _ in given.entries:
        if key.lower().partition(".")[0] != "domain":
            raise InputError(f"override {key}: only keys that start with `domain.` apply here")
    name = str(world).lower()
    if isinstance(world, Mapping) or name in shipped() or name.endswith((".yaml", ".yml", ".json")):
        return resolve([*read_layers(world), given], training=False).domain
    return resolve_domain([Layer.of("record", {"domain.id": str(world)}).anchored(Path()), given])


def _check(
    player: str,
    trial: Trial | None,
    domain: DomainSettings,
    episodes: int,
    controls: dict[str, Any],
) -> None:
    with as_input_error():
        spec = domain.spec()
    if player not in PLAYERS:
        raise InputError(f"by: unknown player {player!r}; {suggest(player, PLAYERS)}")
    if player == "team" and not trial:
        raise InputError("by: a team needs a run's folder as the world")
    if player == "script" and not spec.has_script:
        raise InputError(f"by: {domain.title} has no script")
    if controls and player != "keyboard":
        raise InputError(f"{next(iter(controls))}: applies only to the keyboard")
    for name, value in {"episodes": episodes, **controls}.items():
        if name in ("episodes", "fps", "seconds") and not 0 < value <= MOST:
            raise InputError(f"{name}: should be above 0 and at most {MOST:,}, not {value}")


def _film(domain: DomainSettings, folder: Demonstrations, number: int) -> None:
    from mahrl.rendering.render import draw

    episode = folder.read(number)
    draw(
        domain,
        episode.spec,
        episode.seed,
        episode.frames,
        [],
        folder.file(number).with_suffix(".gif"),
    )
