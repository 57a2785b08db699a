"""Actions as critics read them: the continuous values, then each choice one-hot."""

import math

from mahrl.learners.common.backend import Tensor, torch
from mahrl.learners.common.distributions import joined, mask_penalty


class Actions:
    def __init__(self, continuous: int, choices: tuple[slice, ...], device: str) -> None:
        self.continuous, self.choices = continuous, choices
        self.options = choices[-1].stop if choices else 0
        self.width = continuous + self.options
        starts = [choice.start for choice in choices]
        self._first_options = torch.tensor(starts, dtype=torch.int64, device=device)

    def places(self, taken: Tensor) -> Tensor:
        """[..., choices] Where the options in `taken` [..., action_size] lie among the scores."""
        return taken[..., self.continuous :].long() + self._first_options

    def best(self, scores: Tensor, mask: Tensor) -> Tensor:
        """[..., choices] The place in `scores` [..., options] of each choice's best allowed one."""
        scores = scores.masked_fill(~mask, -math.inf)
        best = [scores[..., each].argmax(dim=-1) + each.start for each in self.choices]
        return torch.stack(best, dim=-1)

    def encoded(self, taken: Tensor) -> Tensor:
        """[..., width] from [..., action_size]."""
        if not self.choices:
            return taken
        return torch.cat([taken[..., : self.continuous], self._flags(self.places(taken))], dim=-1)

    def greedy(self, outputs: Tensor, mask: Tensor) -> Tensor:
        """[..., width] from an actor's outputs. A choice has the gradient of its softmax."""
        if not self.choices:
            return outputs.tanh()
        values, scores = outputs[..., : self.continuous], outputs[..., self.continuous :]
        flags = self._flags(self.best(scores.detach(), mask))
        if scores.requires_grad:
            allowed = scores + mask_penalty(mask)
            chances = joined([allowed[..., each].softmax(dim=-1) for each in self.choices])
            flags = flags + (chances - chances.detach())
        return torch.cat([values.tanh(), flags], dim=-1)

    def _flags(self, places: Tensor) -> Tensor:
        blank = torch.zeros(*places.shape[:-1], self.options, device=places.device)
        return blank.scatter_(-1, places, 1.0)
