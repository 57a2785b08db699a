"""The one rollout: all of a job's episodes advance together, and leave as they finish."""

import numpy as np

from mahrl.arrays import Array, Doubles, Ints
from mahrl.compiled import kernel
from mahrl.domains.base import Domain
from mahrl.jobs import Job, Result, join_columns
from mahrl.policies.base import Policy


def roll_out(job: Job, policy: Policy, domain: Domain) -> Result:
    recorded = job.recorded.flatten()
    domain.reset(job.seeds.flatten(), recorded)
    policy.start(job)
    returns, discounted = np.zeros(domain.rewards.shape), np.zeros(domain.rewards.shape)
    lengths = np.zeros(len(returns), np.int64)
    live, taped = np.arange(len(returns)), np.flatnonzero(recorded)
    tape: list[dict[str, Array]] = []
    time = 0
    while len(live):
        actions = policy.act(domain, live, time)
        if len(taped):
            before = domain.observations.take(taped, axis=0)
        going_on = domain.step(actions, live)
        _tally(domain.rewards, job.gamma**time, live, returns, discounted, lengths)
        if len(taped):
            tape.append({"episode": taped, "observations": before} | _record(policy, domain, taped))
            if len(going_on) < len(live):
                taped = going_on[recorded[going_on]]
        live, time = going_on, time + 1
    return Result(returns, discounted, lengths, domain.metrics(), join_columns(tape))


def _record(policy: Policy, domain: Domain, episodes: Ints) -> dict[str, Array]:
    columns: dict[str, Array] = {
        "actions": policy.actions,
        "rewards": domain.rewards,
        "skill_rewards": domain.skill_rewards,
        "next_observations": domain.observations,
        "terminated": domain.terminated,
        "truncated": domain.truncated,
        **policy.decisions(),
    }
    return {name: column.take(episodes, axis=0) for name, column in columns.items()}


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
        lengths[episode] += 1
        for agent in range(rewards.shape[1]):
            returns[episode, agent] += rewards[episode, agent]
            discounted[episode, agent] += weight * rewards[episode, agent]
