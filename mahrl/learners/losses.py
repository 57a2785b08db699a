"""Losses and targets, as pure functions of tensors. A `_t` value follows a `_tm1` one."""

import torch
from torch import Tensor


def smoothed_action(action: Tensor, normal: Tensor, scale: float, limit: float) -> Tensor:
    """TD3's target action: clipped noise is added, and the sum stays within [-1, 1]."""
    return (scale * normal).clamp_(-limit, limit).add_(action).clamp_(-1, 1)


def clipped_double_q_target(reward_t: Tensor, discount_t: Tensor, q_t: Tensor) -> Tensor:
    """[...] from q_t [critics, ...]: bootstraps from the least hopeful critic."""
    return torch.addcmul(reward_t, discount_t, q_t.amin(dim=0))


def actor_loss(q: Tensor, drive: Tensor, penalty: float) -> Tensor:
    """Summed over learners, from q [..., rows, 1] and the actions before tanh [..., rows, *]."""
    return (penalty * drive.square().sum() - q.sum()) / q.shape[-2]
