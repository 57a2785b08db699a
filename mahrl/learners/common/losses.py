"""Pure functions of tensors that several algorithms use."""

import math

from mahrl.learners.common.backend import Tensor, torch

LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)
EPSILON = 0.01  # of the transformed Bellman operator


def masked(values: Tensor, own: Tensor | None) -> Tensor:
    """With 0 for padding. A mask of None says that there is none."""
    return values if own is None else values * own


def signed_hyperbolic(returns: Tensor) -> Tensor:
    """h(z) = sign(z) (sqrt(|z| + 1) - 1) + EPSILON z (Pohlen et al. 2018)."""
    return returns / ((returns.abs() + 1).sqrt() + 1) + EPSILON * returns


def signed_parabolic(values: Tensor) -> Tensor:
    """The inverse. Both are written with no difference of near values, which float32 would lose."""
    size, middle = values.abs(), 1 + 2 * EPSILON
    root = 2 * size / (middle + (middle**2 + 4 * EPSILON * size).sqrt())  # sqrt(|z| + 1) - 1
    return values.sign() * root * (root + 2)


def advantages(errors: Tensor, decay: Tensor, length: int) -> Tensor:
    """Generalised advantages from TD errors [learners, length * streams, ...], step after step.

    `decay` is gamma times lambda, or 0 where an agent's episode ended.
    """
    steps = list(errors.chunk(length, dim=1))
    for step, weight in reversed(list(enumerate(decay.chunk(length, dim=1)[:-1]))):
        steps[step] = torch.addcmul(steps[step], weight, steps[step + 1])
    return torch.cat(steps, dim=1)
