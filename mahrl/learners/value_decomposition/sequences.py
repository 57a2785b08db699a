"""The batch that a team's Q learns from."""

from typing import NamedTuple

from mahrl.learners.common.backend import Tensor


class Seen(NamedTuple):
    """What a team knows as it acts. `inputs` are [groups, frames * members, *]."""

    inputs: Tensor
    mask: Tensor  # [frames, agents, options]
    present: Tensor  # [frames, agents]
    state: Tensor  # [frames, *] what the mixer reads


class Sequences(NamedTuple):
    """Runs of `length` steps, with the frames of every run's first step leading."""

    length: int
    seen: Seen
    starts: Tensor  # [groups, frames * members, 1] true at an episode's first step
    acted: Tensor  # the same shape
    memory: Tensor  # [groups, runs * members, *] before the first step, as it was in play
    taken: Tensor  # [frames, agents, choices] the options, as places in the values
    rewards: Tensor  # [frames] the team's
    discounts: Tensor  # [frames]
    breaks: Tensor  # the frames that the next step of their run does not go on from
    after: Seen  # what those led to
