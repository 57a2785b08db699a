"""`mahrl check`: plays a domain at random, and says what would stand in a run's way."""

import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

import numpy as np

from mahrl import registry
from mahrl.deadline import deadline
from mahrl.domains.base import DomainSettings
from mahrl.domains.external.settings import ExternalSettings
from mahrl.errors import RunError
from mahrl.jobs import Flashback, Job, Result, rows_of
from mahrl.policies.baselines import RandomPolicy
from mahrl.rollout.lockstep import roll_out
from mahrl.spec import Spec

EPISODES, MOST_STEPS = 4, 2000


def findings(domain: DomainSettings, timeout: float) -> Iterator[str]:
    """Lines that start with "ok" or "note". Raises RunError at the first fault."""
    settings = ExternalSettings(**domain.as_tree()).with_skills(None)
    with deadline(timeout):
        spec = settings.spec()
    for kind in dict.fromkeys(spec.kinds):
        i, count = spec.kinds.index(kind), spec.kinds.count(kind)
        seen, actions = spec.observation_spaces[i], spec.action_spaces[i]
        yield f"ok    {count} x {kind}: observes {seen}, acts in {actions}"
    yield f"ok    skills: {', '.join(spec.skill_names) or 'none'}"

    with closing(settings.build()) as batch:

        def play(seeds: np.ndarray) -> Result:
            job = Job.greedy({}, seeds.astype(np.uint64), record=True)
            job = replace(job, most_steps=spec.steps or MOST_STEPS)
            with deadline(timeout):
                return roll_out(job, RandomPolicy(spec), batch)

        first = play(np.arange(EPISODES))
        play(np.arange(EPISODES) + EPISODES)
        start = time.perf_counter()
        again = play(np.arange(EPISODES))
        rate = again.frames / (time.perf_counter() - start)
    played = f"{first.lengths.mean():g} steps and a return of {first.returns.mean():.4g}"
    yield f"ok    random episodes average {played}, at {rate:,.0f} frames/s in Python"
    if spec.steps is None:
        yield "note  it states no episode length; time_feature needs domain.max_episode_steps"
    yield from _outside_spaces(settings, spec, first)

    for name, column in first.transitions.items():
        if not np.array_equal(column, again.transitions[name]):
            raise RunError(
                f"domain {domain.id} is not reproducible: the same seed and actions gave other "
                f"{name if name != 'episode' else 'episode lengths'}. reset(seed=...) must decide "
                "all of an episode's randomness, and clear what the last episode left"
            )
    yield "ok    the same seed and actions give the same episode"
    with deadline(timeout):
        verdict = list(_snapshots(settings, spec))
    yield from verdict
    methods = registry.methods_for(replace(spec, has_script=domain.spec().has_script))
    yield f"ok    methods: {', '.join(methods)}"


def _snapshots(settings: ExternalSettings, spec: Spec) -> Iterator[str]:
    """Random play follows from seeds and times, so a restored episode should repeat itself."""
    job = Job.greedy({}, np.zeros(1, np.uint64), record=True)
    job = replace(job, most_steps=spec.steps or MOST_STEPS)
    with closing(settings.build()) as batch:
        if not batch.has_snapshots:
            yield "note  it has no snapshot() and restore(), which method.refresh needs"
            return
        whole = roll_out(replace(job, with_snapshots=True), RandomPolicy(spec), batch).transitions
        rest = rows_of(whole, slice(len(whole["acted"]) // 2, None))
        flashback = Flashback(rows_of(rest, slice(1)), len(rest["acted"]))
        again = roll_out(replace(job, flashback=flashback), RandomPolicy(spec), batch).transitions
    for name in ("next_observations", "rewards", "terminated"):
        if not np.array_equal(rest[name], again[name]):
            raise RunError(
                f"domain {settings.id}: after restore(), the same actions gave other {name}. "
                "A snapshot must hold all that decides the future, random generators included"
            )
    yield "ok    a restored episode continues exactly"


def _outside_spaces(settings: ExternalSettings, spec: Spec, played: Result) -> Iterator[str]:
    """Training does not rely on an observation's bounds or type, so a breach is only a note."""
    with closing(settings.open()) as env:
        observations, _ = env.reset(seed=0)
        for step, rows in enumerate(played.transitions["actions"][: played.lengths[0]]):
            for agent in env.agents:
                if not env.observation_space(agent).contains(observations[agent]):
                    yield f"note  {agent}'s observation at step {step} is outside its space"
                    return
            if not env.agents:
                return
            actions = zip(env.possible_agents, spec.action_spaces, rows, strict=True)
            chosen = {
                name: space.action(row, row[spec.continuous :]) for name, space, row in actions
            }
            observations = env.step({agent: chosen[agent] for agent in env.agents})[0]
