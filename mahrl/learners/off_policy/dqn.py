"""Deep Q-learning (Mnih et al. 2015). With several choices, Q is the sum of one value for each."""

import numpy as np
import torch
from torch import Tensor

from mahrl.core.arrays import Parameters
from mahrl.core.context import Context
from mahrl.learners.common import losses
from mahrl.learners.off_policy.actions import Actions
from mahrl.learners.off_policy.learner import Batch, Learner, Report, Task
from mahrl.learners.off_policy.settings import DQNSettings
from mahrl.networks.autograd import forward, pullback


class DQN(Learner):
    def __init__(self, settings: DQNSettings, task: Task, context: Context) -> None:
        super().__init__(context)
        self._settings, self._choices = settings, task.choices
        self._actions = Actions(0, task.choices, context.device)
        self._network = task.build(task.inputs, self._actions.options)
        self._weights = self._trained("actors", self._network, task.learners, task.padded_inputs)
        self._own = self._mask(task.own_outputs)
        self._targets = self.own("targets", self._weights)

    def exploration(self) -> Parameters:
        return {"epsilon": np.array([self._context.now(self._settings.epsilon)], np.float32)}

    def update(self, batch: Batch) -> Report:
        settings, optimizer = self._settings, self.optimizers["actors"]
        next_q = picker = forward(self._network, self._targets, batch.next_observations)
        if settings.double:
            picker = forward(self._network, self._weights, batch.next_observations)
        next_value = self._sum_at(
            next_q, losses.best_options(picker, batch.next_mask, self._choices)
        )

        values, pull = pullback(self._network, self._weights, batch.observations)
        taken = self._actions.places(batch.actions)
        q = self._sum_at(values, taken)
        errors = q - torch.addcmul(batch.rewards, batch.discounts, next_value)
        slope = torch.zeros_like(values).scatter_(
            2, taken, (2 * errors * batch.weights).expand_as(taken)
        )
        optimizer.step(pull(losses.masked(slope, self._own)), self._context.now(settings.rate))
        if optimizer.steps % settings.target_every == 0:
            self._targets.copy_(self._weights)
        return Report(q[None], errors[None])

    def _sum_at(self, values: Tensor, places: Tensor) -> Tensor:
        return losses.masked(values, self._own).gather(2, places).sum(dim=2, keepdim=True)
