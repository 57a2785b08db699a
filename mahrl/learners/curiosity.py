"""Curiosity (Pathak et al. 2017): a reward for steps whose outcome a learned model misjudges."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from mahrl.arrays import Array, Metrics, Parameters, State
from mahrl.jobs import Result, Table
from mahrl.learners.agents import AgentLearners
from mahrl.learners.descent import Adam
from mahrl.learners.learner import Stack
from mahrl.learners.settings import AgentLearnerSettings, Curiosity
from mahrl.networks.autograd import forward
from mahrl.optimizer import Optimizer


class Curious(Optimizer):
    """A model for each of a learner's groups. The learner calls `bonuses` on each segment."""

    def __init__(
        self, learner: AgentLearners, method: AgentLearnerSettings, settings: Curiosity
    ) -> None:
        self._learner, self._settings, self._figures = learner, settings, Metrics()
        context, self._networks = learner.context, method.curiosity_networks(learner.spec)
        drawn = [each.draw(len(learner.groups), context.rng) for each in self._networks]
        self._stack = Stack(context)
        self._weights = self._stack.own("weights", np.concatenate(drawn, axis=1))
        self._descent = self._stack.descents["weights"] = Adam(self._weights)
        learner.bonuses = self.bonuses

    def bonuses(self, streams: Table) -> Array:
        """[groups, steps, streams] By the model as it stands, which then learns from them."""
        learner, settings, shape = self._learner, self._settings, streams["acted"].shape
        after = streams["next_times"]
        arrays = (
            learner.inputs(streams["observations"], after - 1),
            learner.inputs(streams["next_observations"], after),
            self._encoded(streams["actions"]),
            streams["acted"][..., None],
        )
        device = learner.context.device
        with torch.inference_mode(False), torch.enable_grad():
            columns = [torch.tensor(each, device=device).flatten(1, 2) for each in arrays]
            inverse, surprise = self._errors(self._weights, *columns[:3])
            order = torch.from_numpy(learner.context.rng.permutation(shape[1] * shape[2]))
            for rows in order.to(device).tensor_split(-(-len(order) // settings.batch)):
                self._learn(*(each[:, rows] for each in columns))
        acted, names = columns[3], learner.groups.names
        totals = (torch.cat([inverse, surprise], dim=2) * acted).sum(dim=1)
        means = (totals / acted.sum(dim=1).clamp(min=1)).tolist()
        self._stack.check(
            names, [sum(row) for row in means], "the curiosity of", "method.curiosity"
        )
        self._figures = {
            f"curiosity_{figure}/{name}": value
            for name, row in zip(names, means, strict=True)
            for figure, value in zip(("inverse_loss", "forward_loss"), row, strict=True)
        }
        return (settings.weight * surprise * acted).numpy(force=True).reshape(shape)

    def _encoded(self, actions: Array) -> Array:
        """Continuous values as the domain takes them, then each choice one-hot."""
        spec = self._learner.spec
        values, taken = actions[..., : spec.continuous], actions[..., spec.continuous :]
        marks = [
            taken[..., i, None] == np.arange(c.stop - c.start) for i, c in enumerate(spec.choices)
        ]
        return np.concatenate([values.clip(-1, 1) if spec.bounded else values, *marks], axis=-1)

    def _errors(
        self, weights: Tensor, before: Tensor, after: Tensor, actions: Tensor
    ) -> tuple[Tensor, Tensor]:
        """[groups, rows, 1] The inverse model's loss, and half the forward model's squared error.

        Only the first trains the encoding, which the second could otherwise make constant.
        """
        spec, sizes = self._learner.spec, [each.size for each in self._networks]
        owned = zip(self._networks, weights.split_with_sizes(sizes, dim=1), strict=True)
        encoder, inverse, ahead = (partial(forward, each, own.contiguous()) for each, own in owned)
        here, there = encoder(torch.cat([before, after], dim=1)).chunk(2, dim=1)
        guess = inverse(torch.cat([here, there], dim=2))
        split = spec.continuous
        loss = (guess[..., :split] - actions[..., :split]).square().sum(dim=2, keepdim=True) / 2
        for choice in spec.choices:
            logs = guess[..., split:][..., choice].log_softmax(dim=2)
            loss = loss - (logs * actions[..., split:][..., choice]).sum(dim=2, keepdim=True)
        expected = ahead(torch.cat([here.detach(), actions], dim=2))
        return loss, (expected - there.detach()).square().sum(dim=2, keepdim=True) / 2

    def _learn(self, before: Tensor, after: Tensor, actions: Tensor, acted: Tensor) -> None:
        settings, leaf = self._settings, self._weights.detach().requires_grad_()
        loss = torch.lerp(*self._errors(leaf, before, after, actions), settings.forward_share)
        total = (loss * acted / acted.sum(dim=1, keepdim=True).clamp(min=1)).sum()
        self._descent.step(
            torch.autograd.grad(total, leaf)[0], self._learner.context.now(settings.rate)
        )

    def tell(self, result: Result) -> None:
        """It has already heard, through `bonuses`."""

    def champion(self) -> Parameters:
        return {}

    def metrics(self) -> Metrics:
        return self._figures

    def learned(self) -> Parameters:
        return self._stack.learned()

    def set_learned(self, learned: Parameters) -> None:
        self._stack.set_learned(learned)

    def state(self) -> State:
        return self._stack.state()

    def load(self, state: State) -> None:
        self._stack.load(state)
