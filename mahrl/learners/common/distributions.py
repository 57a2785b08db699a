"""A policy's distribution over actions: Gaussian values, then a softmax for each choice."""

from collections.abc import Sequence

from mahrl.learners.common.backend import Tensor, torch
from mahrl.learners.common.losses import LOG_SQRT_2PI, masked


def mask_penalty(mask: Tensor) -> Tensor:
    """What to add to scores so that options outside `mask` get no probability, yet give no NaN."""
    return torch.where(mask, 0.0, -1e9)


class Gaussians:
    """mean and taken [learners, rows, values]; log_std and own [learners, 1, values].

    Values whose `own` is 0 are padding.
    """

    def __init__(self, mean: Tensor, log_std: Tensor, own: Tensor | None, taken: Tensor) -> None:
        self.log_std, self.own, self.precision = log_std, own, (-log_std).exp()
        self.deviations = (taken - mean) * self.precision

    def log_probability(self) -> Tensor:
        each = -0.5 * self.deviations.square() - (self.log_std + LOG_SQRT_2PI)
        return masked(each, self.own).sum(dim=2, keepdim=True)

    def entropy(self) -> Tensor:
        return masked(self.log_std + (0.5 + LOG_SQRT_2PI), self.own).sum(dim=2, keepdim=True)


class Softmaxes:
    """scores [learners, rows, options]; taken [learners, rows, choices], places in the scores."""

    def __init__(self, scores: Tensor, choices: Sequence[slice], taken: Tensor) -> None:
        self.scores, self.choices, self.taken = scores, choices, taken
        parts = [scores] if len(choices) == 1 else [scores[..., choice] for choice in choices]
        self.logs = joined([part.log_softmax(dim=2) for part in parts])

    def log_probability(self) -> Tensor:
        logs = self.logs.gather(2, self.taken)
        return logs if len(self.choices) == 1 else logs.sum(dim=2, keepdim=True)

    def entropy(self) -> Tensor:
        return -(self.logs.exp() * self.logs).sum(dim=2, keepdim=True)


class Sigmoids(Softmaxes):
    """For fitting only: each option answers on its own whether it was taken."""

    def log_probability(self) -> Tensor:
        signs = torch.full_like(self.scores, -1).scatter_(2, self.taken, 1)
        return torch.nn.functional.logsigmoid(signs * self.scores).sum(dim=2, keepdim=True)


def softmax_vjp(chances: Tensor, on_chances: Tensor) -> Tensor:
    """A gradient on a softmax's scores, from one on its chances."""
    weighted = chances * on_chances
    return weighted - chances * weighted.sum(dim=-1, keepdim=True)


def joined(parts: Sequence[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(tuple(parts), dim=2)
