"""Steps that several policies share: drawing, choosing and exploring."""

from mahrl.core import noise
from mahrl.core.arrays import Array, Doubles, Flags, Floats, Ints
from mahrl.core.observations import ObservationBatch
from mahrl.policies.base import Policy
from mahrl.system.compiled import kernel

GAUSSIAN, RANDOM, GUMBEL, EPSILON, RANKING, ADVICE, PRACTICE = range(
    7
)  # purposes of random numbers


def uniform(policy: Policy, observed: ObservationBatch, purpose: int, width: int) -> Doubles:
    """[episodes, agents, width] values between 0 and 1."""
    shape = (*policy.actions.shape[:2], width)
    return noise.uniform(policy.seeds, purpose, observed.times, shape[1] * width).reshape(shape)


def normal(policy: Policy, observed: ObservationBatch) -> Floats:
    """[episodes, agents, continuous] standard normal values."""
    shape = (len(policy.spec.agents), policy.spec.continuous)
    return noise.normal(policy.seeds, GAUSSIAN, observed.times, shape)


def choose(policy: Policy, observed: ObservationBatch, scores: Array) -> None:
    """Take each choice's best allowed option, by `scores` [episodes, agents, options]."""
    if policy.spec.options:
        _choose(scores, observed.action_mask, policy.spec.choice_ends, policy.actions)


@kernel
def _choose(scores: Array, mask: Flags, ends: Ints, actions: Floats) -> None:
    first = actions.shape[2] - len(ends)
    for episode in range(len(scores)):
        for agent in range(scores.shape[1]):
            row, start = scores[episode, agent], 0
            for i, end in enumerate(ends):
                best = -1
                for option in range(start, end):
                    if mask[episode, agent, option] and (best < 0 or row[option] > row[best]):
                        best = option
                actions[episode, agent, first + i], start = best - start, end


def act_randomly(policy: Policy, observed: ObservationBatch) -> None:
    """Uniformly, within the bounds and the masks."""
    split = policy.spec.continuous
    values = uniform(policy, observed, RANDOM, split + policy.spec.options)
    policy.actions[..., :split] = 2 * values[..., :split] - 1
    policy.clear_padding()
    choose(policy, observed, values[..., split:])


def add_noise(policy: Policy, observed: ObservationBatch, live: Ints, scale: float) -> None:
    """Gaussian noise on the exploring episodes' continuous actions."""
    scales, split = policy.noise * scale, policy.spec.continuous
    choices = policy.actions[..., split:].copy() if policy.spec.options else None
    noise.perturb(policy.actions, policy.seeds, GAUSSIAN, observed.times, scales, live, (-1.0, 1.0))
    if choices is not None:
        policy.actions[..., split:] = choices
