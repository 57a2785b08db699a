"""The one rollout: a job's episodes advance together, and leave or restart as they finish."""

import logging
from dataclasses import replace

import numpy as np

from mahrl.core.arrays import Array
from mahrl.core.seeds import later_seeds
from mahrl.domains.base import Domain
from mahrl.jobs import Job, Result, Segment, Table
from mahrl.policies.base import Policy
from mahrl.rollout.episode_statistics import EpisodeStatistics
from mahrl.rollout.late_rewards import credit_late_rewards
from mahrl.rollout.trajectories import TrajectoryRecorder

log = logging.getLogger(__name__)


def roll_out(job: Job, policy: Policy, domain: Domain, in_place: bool = False) -> Result:
    """`in_place` says that `domain` still holds the episodes that a segment goes on with."""
    segment, recorded = job.segment, job.recorded.flatten()
    everyone = np.arange(len(recorded))
    policy.start(job)
    carried = in_place or _begin(job, policy, domain)
    statistics = EpisodeStatistics(domain)
    if segment and carried:
        statistics.totals[0], policy.memory[:] = segment.carry["returns"], segment.carry["memory"]
    before = {
        name: np.empty_like(getattr(domain, name)) for name in ("observations", "action_mask")
    }
    copies = [(copy, getattr(domain, name)) for name, copy in before.items() if copy.size]
    shape = (len(everyone), domain.spec.state_size)
    names = ("states", "next_states") if job.with_states else ()
    states = {name: np.empty(shape, np.float32) for name in names}
    sources = before | states | _outcome(policy, domain)
    sources |= {"seeds": domain.seeds} if job.with_snapshots else {}
    recorder = TrajectoryRecorder(sources, recorded) if recorded.any() else None

    frames, step, last_step = 0, 0, job.steps or job.most_steps
    while len(live := domain.live) and step != last_step:
        actions = policy.act(domain, live)
        if recorder:
            for copy, source in copies:
                copy[:] = source
            if job.with_snapshots:
                recorder.keep(live, domain.snapshots(live))
        if states:
            states["states"][:] = domain.state()
        domain.step(actions)
        if step + 1 == job.most_steps:  # a domain with a limit of its own need not know this one
            domain.truncated[domain.live] |= domain.active[domain.live]
        if states:
            states["next_states"][:] = domain.state()
        statistics.add(job.gamma**step)
        if recorder:
            recorder.record(live)
        frames, step = frames + len(live), step + 1
        if job.start:
            job.start.after_step(domain)
        if segment and len(domain.live) < len(live):
            ended = domain.idle()
            statistics.close(ended)
            domain.start(ended, later_seeds(domain.seeds[ended], segment.envs))
            policy.seeds[:] = ~domain.seeds

    if not segment:
        statistics.close(everyone)
    carry = (
        _in_flight(domain) | {"returns": statistics.totals[0], "memory": policy.memory}
        if segment
        else {}
    )
    transitions = recorder.columns() if recorder else {}
    if transitions and domain.agents_may_leave:
        times = domain.times if segment else None
        held = credit_late_rewards(transitions, segment.carry if segment and carried else {}, times)
        carry |= held if segment else {}
    result = statistics.result(frames, transitions, carry)
    if job.copies is not None:
        result = replace(result, counterfactuals=domain.counterfactuals(job.copies))
    return result.stamped(len(everyone))


def _outcome(policy: Policy, domain: Domain) -> Table:
    """A transition's columns, besides "episode" and the observations and mask acted on."""
    return {
        "actions": policy.actions,
        "acted": domain.acted,
        "rewards": domain.rewards,
        "skill_rewards": domain.skill_rewards,
        "terminated": domain.terminated,
        "truncated": domain.truncated,
        "next_observations": domain.observations,
        "next_action_mask": domain.action_mask,
        "next_skill_mask": domain.skill_mask,
        "next_times": domain.times,
        **policy.decisions(),
    }


def _in_flight(domain: Domain) -> Table:
    return {name: getattr(domain, name).copy() for name in ("seeds", "times", "observations")}


def _begin(job: Job, policy: Policy, domain: Domain) -> bool:
    """Start the job's episodes. Returns whether they are earlier ones, rebuilt by replay."""
    seeds, recorded = job.seeds.flatten(), job.recorded.flatten()
    if job.segment and job.segment.carry:
        domain.prepare(recorded)
        if _replay(job.segment, domain):
            return True
        log.warning(
            "the domain did not repeat itself from its seeds, so episodes in flight start again "
            "and the run is not reproducible"
        )
    domain.prepare(recorded, job.most_steps)
    if job.copies is not None:
        domain.keep_paths()
    if job.start:
        job.start.begin(domain, policy)
    else:
        domain.start(np.arange(len(seeds)), seeds)
    return False


def _replay(segment: Segment, domain: Domain) -> bool:
    """Start each episode so many steps before the end that all arrive together."""
    carry, history = segment.carry, [np.concatenate(each) for each in segment.history or ()]
    actions: Array = np.zeros((len(history), *history[0].shape[1:]), np.float32)
    for remaining in range(carry["times"].max(), -1, -1):
        if len(starting := np.flatnonzero(carry["times"] == remaining)):
            domain.start(starting, carry["seeds"][starting])
        if remaining:
            for episode in domain.live.tolist():
                actions[episode] = history[episode][-remaining]
            domain.step(actions)
    same = (np.array_equal(now, carry[name]) for name, now in _in_flight(domain).items())
    return len(domain.live) == len(history) and all(same)
