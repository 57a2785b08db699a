"""A policy's distribution over actions: Gaussian values, then a softmax for each choice."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mahrl.learners.common.losses import LOG_SQRT_2PI


def mask_penalty(mask: Tensor) -> Tensor:
    """What to add to scores so that options outside `mask` get no probability, yet give no NaN."""
    return torch.where(mask, 0.0, -1e9)


class Gaussians:
    """mean and taken [learners, rows, values]; log_std and used [learners, 1, values].

    Values whose `used` is 0 are padding. Slopes are written out, since at these sizes autograd's
    bookkeeping costs more than the networks do.
    """

    def __init__(self, mean: Tensor, log_std: Tensor, used: Tensor, taken: Tensor) -> None:
        self._log_std, self._used, self._precision = log_std, used, used * (-log_std).exp()
        self._deviations = (taken - mean) * self._precision

    def log_probability(self) -> Tensor:
        constant = (self._log_std + LOG_SQRT_2PI) * self._used
        return (-0.5 * self._deviations.square() - constant).sum(dim=2, keepdim=True)

    def entropy(self) -> Tensor:
        return ((self._log_std + 0.5 + LOG_SQRT_2PI) * self._used).sum(dim=2, keepdim=True)

    def slopes(self, on_log: Tensor, on_entropy: Tensor | None) -> tuple[Tensor, Tensor]:
        """A loss's slopes against the means and the log deviations [learners, values].

        They follow from its slopes [learners, rows, 1] on the log probability and the entropy.
        """
        on_spread = on_log * (self._deviations.square() - self._used)
        if on_entropy is not None:
            on_spread += on_entropy * self._used
        return on_log * self._deviations * self._precision, on_spread.sum(dim=1)


class Softmaxes:
    """scores [learners, rows, options]; taken [learners, rows, choices], places in the scores."""

    def __init__(self, scores: Tensor, choices: Sequence[slice], taken: Tensor) -> None:
        self._choices, self._taken = choices, taken
        parts = [scores] if len(choices) == 1 else [scores[..., choice] for choice in choices]
        self._logs = joined([part.log_softmax(dim=2) for part in parts])

    def log_probability(self) -> Tensor:
        logs = self._logs.gather(2, self._taken)
        return logs if len(self._choices) == 1 else logs.sum(dim=2, keepdim=True)

    def entropy(self) -> Tensor:
        return -(self._logs.exp() * self._logs).sum(dim=2, keepdim=True)

    def slopes(self, on_log: Tensor, on_entropy: Tensor | None) -> Tensor:
        """A loss's slopes against the scores, from those on the log probability and the entropy."""
        chances = self._logs.exp()
        slopes = (chances * -on_log).scatter_add_(2, self._taken, on_log.expand_as(self._taken))
        if on_entropy is not None:
            for choice in self._choices:
                weighted = chances[..., choice] * self._logs[..., choice]
                centred = weighted - chances[..., choice] * weighted.sum(dim=2, keepdim=True)
                slopes[..., choice] -= on_entropy * centred
        return slopes


class Sigmoids(Softmaxes):
    """For fitting only: each option answers on its own whether it was taken."""

    def __init__(self, scores: Tensor, choices: Sequence[slice], taken: Tensor) -> None:
        super().__init__(scores, choices, taken)
        self._signs = torch.full_like(scores, -1).scatter_(2, taken, 1)
        self._margins = self._signs * scores

    def log_probability(self) -> Tensor:
        return torch.nn.functional.logsigmoid(self._margins).sum(dim=2, keepdim=True)

    def slopes(self, on_log: Tensor, on_entropy: Tensor | None) -> Tensor:
        return on_log * self._signs * (-self._margins).sigmoid()


def joined(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim=2)
