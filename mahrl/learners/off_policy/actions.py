"""Actions as critics read them: the continuous values, then each choice one-hot."""

import torch
from torch import Tensor

from mahrl.learners.common import losses
from mahrl.learners.common.distributions import mask_penalty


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

    def encoded(self, taken: Tensor) -> Tensor:
        """[..., width] from [..., action_size]."""
        if not self.choices:
            return taken
        return torch.cat([taken[..., : self.continuous], self._flags(self.places(taken))], dim=-1)

    def greedy(self, drive: Tensor, mask: Tensor) -> Tensor:
        """[..., width] from an actor's outputs."""
        if not self.choices:
            return drive.tanh()
        values, scores = drive[..., : self.continuous], drive[..., self.continuous :]
        flags = self._flags(losses.best_options(scores, mask, self.choices))
        return torch.cat([values.tanh(), flags], dim=-1)

    def slope(self, drive: Tensor, mask: Tensor, greedy: Tensor, on_greedy: Tensor) -> Tensor:
        """A loss's slope against the outputs. A choice has that of its softmax."""
        slope = torch.addcmul(on_greedy, on_greedy * greedy, greedy, value=-1)
        for choice in self.choices:
            own = slice(self.continuous + choice.start, self.continuous + choice.stop)
            chances = (drive[..., own] + mask_penalty(mask[..., choice])).softmax(dim=-1)
            weighted = chances * on_greedy[..., own]
            slope[..., own] = weighted - chances * weighted.sum(dim=-1, keepdim=True)
        return slope

    def _flags(self, places: Tensor) -> Tensor:
        blank = torch.zeros(*places.shape[:-1], self.options, device=places.device)
        return blank.scatter_(-1, places, 1.0)
