"""Losses and targets, as pure functions of tensors. A `_t` value is one step after the action."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from mahrl.policies.actors import LOG_STD_RANGE

LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)
SQUEEZE_SLOPE = 0.01


def masked(values: Tensor, own: Tensor | None) -> Tensor:
    """With 0 for padding. A mask of None says that there is none."""
    return values if own is None else values * own


def squeezed(returns: Tensor) -> Tensor:
    """h(z) = sign(z) (sqrt(|z| + 1) - 1) + SQUEEZE_SLOPE z (Pohlen et al. 2018)."""
    return returns / ((returns.abs() + 1).sqrt() + 1) + SQUEEZE_SLOPE * returns


def unsqueezed(values: Tensor) -> Tensor:
    """The inverse. Both are written with no difference of near values, which float32 would lose."""
    size, middle = values.abs(), 1 + 2 * SQUEEZE_SLOPE
    root = 2 * size / (middle + (middle**2 + 4 * SQUEEZE_SLOPE * size).sqrt())  # sqrt(|z| + 1) - 1
    return values.sign() * root * (root + 2)


def smoothed_action(action: Tensor, normal: Tensor, scale: float, limit: float) -> Tensor:
    """TD3's target action: clipped noise is added, and the sum stays within [-1, 1]."""
    return (scale * normal).clamp_(-limit, limit).add_(action).clamp_(-1, 1)


def clipped_double_q_target(reward_t: Tensor, discount_t: Tensor, q_t: Tensor) -> Tensor:
    """[...] from q_t [critics, ...]: bootstraps from the least hopeful critic."""
    return torch.addcmul(reward_t, discount_t, q_t.amin(dim=0))


def squashed_sample(
    outputs: Tensor, normal: Tensor, own: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """tanh of a Gaussian sample, and its log density, from means and then log deviations.

    Values whose `own` is 0 are padding.
    """
    mean, log_std = outputs.chunk(2, dim=-1)
    log_std = log_std.clamp(*LOG_STD_RANGE)
    drive = torch.addcmul(mean, log_std.exp(), normal)
    # log(1 - tanh(x)^2), in a form that stays finite.
    log_slope = 2 * (math.log(2) - drive - torch.nn.functional.softplus(-2 * drive))
    log_density = -0.5 * normal.square() - LOG_SQRT_2PI - log_std - log_slope
    return masked(drive.tanh(), own), masked(log_density, own).sum(dim=-1, keepdim=True)


def squashed_slopes(
    outputs: Tensor, normal: Tensor, sample: Tensor, on_sample: Tensor, on_log: Tensor
) -> Tensor:
    """A loss's slope against those outputs, from its slopes on the sample and the log density."""
    log_std = outputs.chunk(2, dim=-1)[1]
    on_mean = on_sample * (1 - sample.square()) + 2 * on_log * sample
    on_spread = on_mean * log_std.clamp(*LOG_STD_RANGE).exp() * normal - on_log
    return torch.cat([on_mean, on_spread * (log_std == log_std.clamp(*LOG_STD_RANGE))], dim=-1)


def projected_target(
    reward_t: Tensor, discount_t: Tensor, chances_t: Tensor, atoms: Tensor
) -> Tensor:
    """[..., atoms] The next return distribution, shifted, clipped and spread linearly over `atoms`.

    reward_t and discount_t [..., 1]; chances_t [..., atoms]; atoms [..., atoms], evenly spaced.
    """
    last, low, high = atoms.shape[-1] - 1, atoms[..., :1], atoms[..., -1:]
    place = (torch.addcmul(reward_t, discount_t, atoms) - low) * (last / (high - low))
    place.clamp_(0, last)
    if not place.is_cpu:  # a GPU's scatter adds in no fixed order
        distances = (place[..., None] - torch.arange(last + 1, device=place.device)).abs()
        return (chances_t[..., None] * (1 - distances).relu()).sum(dim=-2)
    below = place.floor().clamp_(max=last - 1)
    upper_part, index = chances_t * (place - below), below.long().clamp_(0, last - 1)
    target = torch.zeros_like(chances_t).scatter_add_(-1, index, chances_t - upper_part)
    return target.scatter_add_(-1, index + 1, upper_part)


def contrastive(one: Tensor, other: Tensor, alike: bool) -> Tensor:
    """[..., 1] For embeddings [..., *] a distance d apart: d if `alike`, else max(1 - d, 0)."""
    distance: Tensor = torch.linalg.vector_norm(one - other, dim=-1, keepdim=True)
    return distance if alike else (1 - distance).relu()


def best_options(scores: Tensor, mask: Tensor, choices: Sequence[slice]) -> Tensor:
    """[..., choices] The place in `scores` [..., options] of each choice's best allowed option."""
    scores = scores.masked_fill(~mask, -math.inf)
    return torch.stack([scores[..., each].argmax(dim=-1) + each.start for each in choices], dim=-1)


def clipped_surrogate_slope(log_ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """The slope of PPO's objective against each row's log probability.

    The objective is min(ratio * advantage, clamp(ratio, 1 - clip, 1 + clip) * advantage).
    """
    ratio = log_ratio.exp()
    gain = ratio * advantage
    return gain.masked_fill_(gain > ratio.clamp_(1 - clip, 1 + clip).mul_(advantage), 0)


def advantages(errors: Tensor, decay: Tensor, length: int) -> Tensor:
    """Generalised advantages from TD errors [learners, length * streams, ...], step after step.

    `decay` is gamma times lambda, or 0 where an agent's episode ended.
    """
    steps = list(errors.chunk(length, dim=1))
    for step, weight in reversed(list(enumerate(decay.chunk(length, dim=1)[:-1]))):
        steps[step] = torch.addcmul(steps[step], weight, steps[step + 1])
    return torch.cat(steps, dim=1)
