"""Curiosity (Pathak et al. 2017): a reward for steps whose outcome a learned model misjudges."""

from functools import partial

import torch
from torch import Tensor

from mahrl.core.arrays import Array
from mahrl.jobs import Table
from mahrl.learners.common.agents import AgentLearners
from mahrl.learners.common.distributions import mask_penalty
from mahrl.learners.common.reward_settings import Curiosity
from mahrl.learners.models.base import ModelLearner
from mahrl.networks.autograd import forward
from mahrl.policies.inputs import encoded_actions


class Curious(ModelLearner):
    """A model for each of a learner's groups. The learner calls `bonuses` on each segment."""

    def __init__(self, learner: AgentLearners, settings: Curiosity) -> None:
        networks = learner.settings.curiosity_networks(learner.spec)
        super().__init__(networks, learner.groups, learner.context)
        self._learner, self._settings = learner, settings
        own = learner.spec.own_values[learner.groups.members[:, :1]]
        self._own = torch.tensor(own, dtype=torch.float32, device=learner.context.device)
        options = learner.spec.action_mask[learner.groups.members[:, :1]]
        self._penalty = mask_penalty(torch.from_numpy(options).to(learner.context.device))
        learner.bonuses.append(self.bonuses)

    def bonuses(self, streams: Table) -> Array:
        """[groups, steps, streams] By the model as it stands, which then learns from them."""
        learner, settings, shape = self._learner, self._settings, streams["acted"].shape
        after = streams["next_times"]
        arrays = (
            learner.inputs(streams["observations"], after - 1),
            learner.inputs(streams["next_observations"], after),
            encoded_actions(learner.spec, streams["actions"]),
            streams["acted"][..., None],
        )
        device = learner.context.device
        columns = [torch.tensor(each, device=device).flatten(1, 2) for each in arrays]
        inverse, surprise = self._errors(self._weights, *columns[:3])
        order = torch.from_numpy(learner.context.rng.permutation(shape[1] * shape[2]))
        for rows in order.to(device).tensor_split(-(-len(order) // settings.batch)):
            *seen, acted = (each[:, rows] for each in columns)
            loss = torch.lerp(*self._errors(self._leaf, *seen), settings.forward_share)
            self._minimise(loss * acted / acted.sum(1, keepdim=True).clamp(min=1), settings.rate)
        acted = columns[3]
        totals = (torch.cat([inverse, surprise], dim=2) * acted).sum(dim=1)
        means = totals / acted.sum(dim=1).clamp(min=1)
        losses = means.sum(dim=1).tolist()
        self._stack.check(self._groups.names, losses, "the curiosity of", "method.curiosity")
        self._metrics = self._by_group("curiosity_inverse_loss", means[:, 0].tolist())
        self._metrics |= self._by_group("curiosity_forward_loss", means[:, 1].tolist())
        return (settings.weight * surprise * acted).numpy(force=True).reshape(shape)

    def _errors(
        self, weights: Tensor, before: Tensor, after: Tensor, actions: Tensor
    ) -> tuple[Tensor, Tensor]:
        """[groups, rows, 1] The inverse model's loss, and half the forward model's squared error.

        Only the first trains the encoding, which the second could otherwise make constant.
        """
        spec = self._learner.spec
        encoder, inverse, ahead = (partial(forward, *each) for each in self._owned(weights))
        here, there = encoder(torch.cat([before, after], dim=1)).chunk(2, dim=1)
        guess = inverse(torch.cat([here, there], dim=2))
        split = spec.continuous
        misses = (guess[..., :split] - actions[..., :split]) * self._own
        loss = misses.square().sum(dim=2, keepdim=True) / 2
        scores = guess[..., split:] + self._penalty
        for choice in spec.choices:
            logs = scores[..., choice].log_softmax(dim=2)
            loss = loss - (logs * actions[..., split:][..., choice]).sum(dim=2, keepdim=True)
        expected = ahead(torch.cat([here.detach(), actions], dim=2))
        return loss, (expected - there.detach()).square().sum(dim=2, keepdim=True) / 2
