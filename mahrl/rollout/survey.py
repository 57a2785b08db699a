"""Plays someone else's environment at random as a run starts, to find what would spoil the run."""

import hashlib
import pickle
import random
import sys
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from itertools import batched
from time import process_time
from typing import NamedTuple

import numpy as np

from mahrl.core.arrays import Doubles
from mahrl.core.findings import Findings, Isolated
from mahrl.domains.base import Domain, DomainSettings
from mahrl.domains.external.adapter import Adapter
from mahrl.domains.external.batch_adapter import BatchAdapter
from mahrl.domains.external.interface import layers
from mahrl.domains.external.isolation import generators_in_use, global_generators
from mahrl.domains.external.settings import ExternalSettings
from mahrl.domains.sides import Evidence
from mahrl.errors import SettingError
from mahrl.jobs import Job
from mahrl.policies.baselines import RandomPolicy

SEEDS, STEPS = (11, 12, 13), 64  # of the episodes that are played again
MOST_TURNS, REPEATING_SECONDS = 8, 0.5  # a quick env plays them again more often
# For sides: the frames in all, those when a conflict is suspected, and those of one episode.
SIDES_FRAMES, SUSPECTED_FRAMES, SIDES_STEPS = 3000, 12_000, 250
PAIRS_IN_A_BATCH = 64  # of episodes, where a step of many costs little more than a step of one

SHARED = (
    "its copies affect each other, so episodes that are played side by side would be wrong. "
    "The factory must build a new env each time, with no state in a class or a module"
)


class Episode(NamedTuple):
    digest: bytes  # of all that its agents saw and were paid
    rewards: Doubles  # [steps, agents]


def play_randomly(
    domain: Domain, seeds: Sequence[int], steps: int, action_seeds: Sequence[int] | None = None
) -> list[Episode]:
    """Side by side, for at most `steps`. Memory does not grow with the observations."""
    job, policy = Job.greedy({}, np.array(seeds, np.uint64)), RandomPolicy(domain.spec)
    policy.start(replace(job, action_seeds=np.array([action_seeds or seeds], np.uint64)))
    domain.reset(job.seeds[0], np.zeros(len(seeds), bool))
    digests = [hashlib.sha256(each) for each in domain.observations]
    rewards: list[list[Doubles]] = [[] for _ in seeds]
    for _ in range(steps):
        if not (live := domain.live.tolist()):
            break
        domain.step(policy.act(domain, domain.live))
        for episode in live:
            rewards[episode].append(domain.rewards[episode].copy())
            for column in (domain.observations, domain.rewards, domain.action_mask):
                digests[episode].update(column[episode])
    return [Episode(d.digest(), np.array(r)) for d, r in zip(digests, rewards, strict=True)]


def survey(settings: DomainSettings, infers_sides: bool = True) -> Findings:
    """It gives the same findings each time, and leaves the global generators as they were."""
    probed = settings.probed if isinstance(settings, ExternalSettings) else None
    generators = {name: global_generators(name) for name in generators_in_use()}
    before = {name: [each.get() for each in own] for name, own in generators.items()}
    try:
        if isinstance(settings, ExternalSettings) and _is_one_object(settings):
            return Findings(
                refusal=f"domain.id: {settings.id} gives the same object twice; {SHARED}"
            )
        findings = _repeated(settings, Findings())
        used: list[Isolated] = [
            name
            for name, own in generators.items()
            if pickle.dumps([each.get() for each in own]) != pickle.dumps(before[name])
        ]
        if probed and not probed.is_batch and getattr(settings, "isolate", None) is None:
            findings = _mended(settings, findings, tuple(used), not probed.normalises)
        if probed:
            findings = replace(findings, left_out=probed.left_out, is_batch=probed.is_batch)
        is_unexplained = not findings.is_repeatable and {*used} <= {*findings.isolate}
        if is_unexplained and _shares_state(settings.given(findings)):
            return Findings(refusal=f"domain.id: in {settings.id}, {SHARED}")
        return _with_sides(settings.given(findings), findings) if infers_sides else findings
    finally:
        for name, own in generators.items():
            for each, state in zip(own, before[name], strict=True):
                each.set(state)


def _is_one_object(settings: ExternalSettings) -> bool:
    with closing(settings.open()) as first, closing(settings.open()) as second:
        return bool({*map(id, layers(first))} & {*map(id, layers(second))})


def _repeated(settings: DomainSettings, findings: Findings) -> Findings:
    """Whether an episode depends on its seed alone: not on its company, nor on what came before."""
    with closing(settings.given(findings).build()) as domain:
        first = play_randomly(domain, SEEDS, STEPS)
        digests, started = {s: e.digest for s, e in zip(SEEDS, first, strict=True)}, process_time()
        for turn in range(1, MOST_TURNS + 1):
            for earlier in range(3):  # what a physics engine keeps shows after a few resets
                play_randomly(domain, [10 * turn + seed + earlier for seed in SEEDS], 2)
            seeds = np.roll(SEEDS, turn).tolist()
            again = play_randomly(domain, seeds, STEPS)
            if turn == 1:  # state that copies share may harm all alike, until one is alone
                seeds, again = seeds + seeds[:1], again + play_randomly(domain, seeds[:1], STEPS)
            is_same = [each.digest for each in again] == [digests[seed] for seed in seeds]
            if not is_same or process_time() - started > REPEATING_SECONDS:
                break
        masks = isinstance(domain, Adapter | BatchAdapter) and domain.has_masks_in_infos
    rewards = np.concatenate([each.rewards for each in first])
    return replace(
        findings,
        is_repeatable=is_same,
        has_masks_in_infos=masks,
        pays_all_alike=bool(rewards.any() and (rewards == rewards[:, :1]).all()),
    )


def _mended(
    settings: DomainSettings, plain: Findings, used: tuple[Isolated, ...], may_renew: bool
) -> Findings:
    findings = _repeated(settings, Findings(used)) if used else plain
    if findings.is_repeatable or not may_renew:
        return findings
    renewed = _repeated(settings, Findings((*used, "episodes")))
    return renewed if renewed.is_repeatable else findings


def _shares_state(settings: DomainSettings) -> bool:
    """Whether an env that is not repeatable would be, if it were played alone.

    A generator that the copies share has that effect too, but leaves each episode a fair one.
    """
    plays = []
    for seeds in (SEEDS[:1], SEEDS[:1], SEEDS):
        with closing(settings.build()) as domain:
            plays.append(play_randomly(domain, seeds, STEPS)[0].digest)
    return plays[0] == plays[1] != plays[2] and not _has_shared_generator(settings)


def _has_shared_generator(settings: DomainSettings) -> bool:
    if not isinstance(settings, ExternalSettings) or settings.probed.is_batch:
        return True  # its episodes share arrays by design, so nothing can be told
    with closing(settings.open()) as env:
        kinds = [kind for layer in layers(env) for kind in type(layer).__mro__]
    homes = [*kinds, *filter(None, (sys.modules.get(kind.__module__) for kind in kinds))]
    generators = np.random.Generator, np.random.RandomState, random.Random
    return any(isinstance(value, generators) for home in homes for value in vars(home).values())


def _with_sides(settings: DomainSettings, findings: Findings) -> Findings:
    spec = settings.spec()
    is_known = spec.sides or getattr(settings, "sides", None)
    if is_known or len(spec.agents) == 1 or findings.pays_all_alike:
        return findings
    evidence, frames, seed, saw_ends = Evidence(spec), 0, 100, False
    is_batch = isinstance(settings, ExternalSettings) and settings.probed.is_batch
    with closing(settings.build()) as domain:
        while frames < (SUSPECTED_FRAMES if evidence.is_suspicious() else SIDES_FRAMES):
            action_seeds = range(seed, seed := seed + 2 * (PAIRS_IN_A_BATCH if is_batch else 1))
            seeds = [each - each % 2 for each in action_seeds]
            played = play_randomly(domain, seeds, SIDES_STEPS, action_seeds)
            for first, second in batched(played, 2, strict=True):
                evidence.add(first.rewards, second.rewards)
            frames += sum(len(each.rewards) for each in played)
            saw_ends |= not len(domain.live)
            if frames >= 4 * STEPS and evidence.is_enough():
                break
    try:
        if not (sides := evidence.sides()) or isinstance(settings, ExternalSettings):
            cooperate = evidence.saw_differences and saw_ends
            return replace(findings, sides=sides or ("one" if cooperate else None))
    except SettingError as problem:
        if isinstance(settings, ExternalSettings):
            return replace(findings, refusal=f"{problem.key}: {problem.reason}")
    refusal = (
        f"domain.id: the agents of {settings.id} seem to have rewards that conflict; give its "
        "Spec their `sides`, with one name for all if they cooperate"
    )
    return replace(findings, refusal=refusal)
