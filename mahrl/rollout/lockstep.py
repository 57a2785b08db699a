"""The one rollout: all of a job's episodes advance together, and leave as they finish."""

import numpy as np

from mahrl.arrays import Array, Doubles, Ints
from mahrl.compiled import kernel
from mahrl.domains.base import Domain
from mahrl.jobs import Job, Result
from mahrl.policies.base import Policy
from mahrl.rollout.tape import Tape


def roll_out(job: Job, policy: Policy, domain: Domain) -> Result:
    recorded = job.recorded.flatten()
    domain.reset(job.seeds.flatten(), recorded)
    policy.start(job)
    returns, discounted = np.zeros(domain.rewards.shape), np.zeros(domain.rewards.shape)
    lengths = np.zeros(len(returns), np.int64)
    before = np.empty_like(domain.observations)
    tape = Tape(_transition(before, policy, domain), recorded) if recorded.any() else None
    time = 0
    while len(live := domain.live):
        actions = policy.act(domain, live, time)
        if tape:
            before[:] = domain.observations
        domain.step(actions)
        _tally(domain.rewards, job.gamma**time, live, returns, discounted, lengths)
        if tape:
            tape.record(live)
        time += 1
    return Result(returns, discounted, lengths, domain.metrics(), tape.columns() if tape else {})


def _transition(observations: Array, policy: Policy, domain: Domain) -> dict[str, Array]:
    return {
        "observations": observations,
        "actions": policy.actions,
        "rewards": domain.rewards,
        "skill_rewards": domain.skill_rewards,
        "next_observations": domain.observations,
        "terminated": domain.terminated,
        "truncated": domain.truncated,
        **policy.decisions(),
    }


@kernel
def _tally(
    rewards: Doubles,
    weight: float,
    live: Ints,
    returns: Doubles,
    discounted: Doubles,
    lengths: Ints,
) -> None:
    for episode in live:
        lengths[np.uint64(episode)] += 1
    for i, reward in enumerate(rewards.reshape(-1)):
        returns.flat[i] += reward
        discounted.flat[i] += weight * reward
