"""`mahrl check`: plays a domain at random, and says what would stand in a run's way."""

import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import cast

import numpy as np

from mahrl import registry
from mahrl.config.limits import check_episode
from mahrl.core.arrays import Floats
from mahrl.core.spec import Spec
from mahrl.domains.base import DomainSettings
from mahrl.domains.external.settings import ExternalSettings
from mahrl.errors import RunError
from mahrl.groups import Groups
from mahrl.jobs import Job, rows_of
from mahrl.policies.baselines import RandomPolicy
from mahrl.rollout.lockstep import roll_out
from mahrl.rollout.start_states import StartStates
from mahrl.rollout.survey import survey
from mahrl.system.deadline import deadline

EPISODES, MOST_STEPS = 4, 2000
RECORDED_BYTES = 2**27  # of one episode, beyond which it is cut


def findings(domain: DomainSettings, timeout: float) -> Iterator[str]:
    """Lines that start with "ok" or "note". Raises RunError at the first fault."""
    with deadline(timeout):
        is_outside = isinstance(domain, ExternalSettings)
        settings = (
            cast(ExternalSettings, domain) if is_outside else ExternalSettings(**domain.as_tree())
        )
        check_episode(settings, EPISODES)
        spec = (settings := settings.with_skills(None)).spec()
    for kind in dict.fromkeys(spec.kinds):
        i, count = spec.kinds.index(kind), spec.kinds.count(kind)
        seen, actions = spec.observation_spaces[i], spec.action_spaces[i]
        yield f"ok    {count} x {kind}: observes {seen}, acts in {actions}"
    yield f"ok    skills: {', '.join(spec.skill_names) or 'none'}"

    with closing(settings.build()) as batch:
        job = Job.greedy({}, np.arange(EPISODES, dtype=np.uint64))
        with deadline(timeout):
            roll_out(replace(job, most_steps=1), RandomPolicy(spec), batch)  # loads the kernels
            start = time.perf_counter()
            job = replace(job, most_steps=spec.steps or MOST_STEPS)
            played = roll_out(job, RandomPolicy(spec), batch)
        rate = played.frames / (time.perf_counter() - start)
        average = f"{played.lengths.mean():g} steps and a return of {played.returns.mean():.4g}"
        yield f"ok    random episodes average {average}, at {rate:,.0f} frames/s in Python"
        with deadline(timeout):
            job = replace(_one_episode(spec), with_states=spec.state_size > 0)
            steps = roll_out(job, RandomPolicy(spec), batch).transitions
    if spec.state_size:
        yield f"ok    state() gives {spec.state_size} values"
    if spec.steps is None:
        yield "note  it states no episode length; time_feature needs domain.max_episode_steps"
    yield from _outside_spaces(settings, spec, steps["actions"])

    with deadline(timeout):
        found = survey(settings)
    if found.refusal:
        raise RunError(found.refusal)
    if not (found.is_repeatable or settings.probed.is_batch):
        raise RunError(
            f"domain {domain.id} is not reproducible: the same seed and actions gave another "
            "episode. reset(seed=...) must decide all of an episode's randomness"
        )
    settings = settings.given(found)
    yield from (f"note  {line}" for line in found.mends())
    if found.is_repeatable:
        yield "ok    the same seed and actions give the same episode"
    else:
        yield "note  an episode depends on its whole batch, so a run depends on its workers"
    if len(sides := Groups.of_sides(settings.spec())) > 1:
        yield f"ok    opposed sides: {', '.join(sides.names)}"
    with deadline(timeout):
        verdict = list(_snapshots(settings, spec))
    yield from verdict
    methods = registry.methods_for(replace(spec, has_script=domain.spec().has_script))
    yield f"ok    methods: {', '.join(methods)}"


def _one_episode(spec: Spec) -> Job:
    """Recorded, as far as memory allows."""
    steps = min(spec.steps or MOST_STEPS, max(RECORDED_BYTES // spec.frame_bytes, 2))
    return replace(Job.greedy({}, np.zeros(1, np.uint64), record=True), most_steps=steps)


def _snapshots(settings: ExternalSettings, spec: Spec) -> Iterator[str]:
    """Random play follows from seeds and times, so a restored episode should repeat itself."""
    job = _one_episode(spec)
    with closing(settings.build()) as batch:
        if not batch.has_snapshots:
            yield "note  it has no snapshot() and restore(), which method.refresh needs"
            return
        whole = roll_out(replace(job, with_snapshots=True), RandomPolicy(spec), batch).transitions
        rest = rows_of(whole, slice(len(whole["acted"]) // 2, None))
        start = StartStates(len(rest["acted"]), rows_of(rest, slice(1)))
        again = roll_out(replace(job, start=start), RandomPolicy(spec), batch).transitions
    for name in ("next_observations", "rewards", "terminated"):
        if not np.array_equal(rest[name], again[name]):
            raise RunError(
                f"domain {settings.id}: after restore(), the same actions gave other {name}. "
                "A snapshot must hold all that decides the future, random generators included"
            )
    yield "ok    a restored episode continues exactly"


def _outside_spaces(settings: ExternalSettings, spec: Spec, played: Floats) -> Iterator[str]:
    """Training does not rely on an observation's bounds or type, so a breach is only a note."""
    with closing(settings.open()) as env:
        observations, _ = env.reset(seed=0)
        for step, rows in enumerate(played):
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
