"""A run's team in a world of the user's choosing: what `eval` and `render` both set up."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from mahrl.config.resolve import for_eval, resolve
from mahrl.config.schema import Config
from mahrl.config.sources import Layer, override_layer
from mahrl.core.seeds import episode_seeds
from mahrl.core.spec import Spec
from mahrl.errors import InputError, suggest
from mahrl.jobs import Job, Result
from mahrl.policies.base import Policy
from mahrl.rollout.executor import Executor
from mahrl.runs import code, surveying, versions
from mahrl.runs.changes import refuse_changes
from mahrl.runs.folder import RunFolder
from mahrl.runs.team import Team
from mahrl.system.files import Location

_MAY_CHANGE = ("domain", "test", "seed", "workers", "executor", "ray_address", "worker_timeout")


@dataclass(frozen=True)
class Trial:
    config: Config
    teams: list[tuple[Team, np.ndarray]]  # each with the agents that it plays
    banned: list[str]  # options

    @classmethod
    def of(
        cls,
        folder: Location,
        overrides: Iterable[str],
        *,
        episodes: int | None = None,
        seed: int | None = None,
        at: int | str | None = None,
        without: Iterable[str] = (),
        teammates: Mapping[str, Location] | None = None,
        trust: bool = False,
        accept_changes: bool = False,
    ) -> Trial:
        run, allowed = (
            RunFolder.existing(folder),
            {"trust": trust, "accept_changes": accept_changes},
        )
        team = Team.read(run, at, **allowed)
        config = _config(run, overrides, {"test.episodes": episodes, "seed": seed}, **allowed)
        spec, teams = config.spec, [team]
        owners = np.zeros(len(spec.agents), int)
        for name, other in (teammates or {}).items():
            owners[_agents(spec, name, "teammates", [])] = len(teams)
            teams.append(Team.read(RunFolder.existing(other), **allowed))
        for each, whose in zip(teams, ["the team", *(teammates or {}).values()], strict=True):
            if reason := each.method.misfit(spec, each.spec, any_numbers=True):
                raise InputError(f"domain: {whose} could not act in this world: {reason}")

        options = list(
            dict.fromkeys(o for t in teams for o in t.method.policy(t.spec).option_names)
        )
        names = [without] if isinstance(without, str) else list(without)
        for name in names:
            if name not in options:
                owners[_agents(spec, name, "without", options)] = -1
        plays = [(each, owners == i) for i, each in enumerate(teams)]
        trial = cls(config, plays, [name for name in names if name in options])
        if not surveying.is_needed(config):
            return trial
        with closing(trial._executor()) as executor:
            surveying.begin(config, executor, team.spec)
            return replace(
                trial, config=surveying.heed(config, executor, team.spec, training=False)
            )

    def job(self, first: int, count: int, record: bool) -> Job:
        """For held-out episodes, by their numbers."""
        seeds = episode_seeds(self.config.seed, "test", first, count)
        return self.config.worlds["test"].watched(Job.greedy({}, seeds, "test", record=record))

    def variants(self) -> dict[str, Result]:
        """The test, played by each variant of the team, unless it has teammates."""
        (team, _), *others = self.teams
        variants = {} if others else team.method.variants(team.spec)
        job = self.job(0, self.config.test.episodes, record=False)
        return {
            name: self.play(replace(job, parameters=changes)) for name, changes in variants.items()
        }

    @property
    def make_policy(self) -> Callable[[Spec], Policy]:
        from mahrl.policies.cross_play import CrossPlayPolicy, TrainedTeam

        trained_teams = [
            TrainedTeam(t.method.policy, t.spec, t.parameters, plays) for t, plays in self.teams
        ]
        return partial(CrossPlayPolicy, trained_teams, self.banned)

    def _executor(self) -> Executor:
        from mahrl.runs.launch import open_executor

        methods = {str(i): team.method.as_tree() for i, (team, _) in enumerate(self.teams)}
        return open_executor(self.config, self.make_policy, methods)

    def play(self, job: Job) -> Result:
        config = self.config
        with closing(self._executor()) as executor:
            executor.submit(job.split(config.worlds["test"].batch_episodes(config.spec)))
            return executor.collect()


def _config(
    run: RunFolder,
    overrides: Iterable[str],
    given: dict[str, Any],
    trust: bool,
    accept_changes: bool,
) -> Config:
    with code.guard(run, trust):
        layers = code.stored_layers(run, resuming=False, accept_changes=accept_changes)
        stored = resolve(
            [*layers, Layer.of("eval", {"workers": 0, "executor": "pipes", "ray_address": None})],
            training=False,
        )
    options = Layer.of("eval", {key: value for key, value in given.items() if value is not None})
    layers = [Layer.of(str(run.config_file), for_eval(stored)), override_layer(overrides), options]
    config = resolve(layers, training=False)
    refuse_changes(stored, config, _MAY_CHANGE, "for a team that is already trained")
    versions.warn_of_changes(run, versions.present(stored.as_tree()))
    return config


def _agents(spec: Spec, name: str, key: str, other_names: list[str]) -> list[bool]:
    """Those that an agent's name or a type's stands for."""
    named = [name in each for each in zip(spec.agents, spec.kinds, strict=True)]
    if not any(named):
        hint = suggest(name, dict.fromkeys([*other_names, *spec.kinds, *spec.agents]))
        raise InputError(f"{key}: unknown name {name!r}; {hint}")
    return named
