"""Soft actor-critic (Haarnoja et al. 2018), with a tuned temperature."""

import math

import torch
from torch import Tensor

from mahrl.context import Context
from mahrl.learners import losses
from mahrl.learners.descent import Adam
from mahrl.learners.learner import Batch, Learner, Report, Task, critique, critique_to_learn
from mahrl.learners.settings import SACSettings
from mahrl.networks.autograd import forward
from mahrl.policies.actors import LOG_STD_RANGE


class SAC(Learner):
    def __init__(self, settings: SACSettings, task: Task, context: Context) -> None:
        super().__init__(context)
        learners, inputs, actions = task.learners, task.inputs, task.continuous
        self._settings, self._through, self.normals = (
            settings,
            task.through,
            2 * (task.goals or actions),
        )
        self._target_entropy = settings.target_entropy * (task.goals or actions)
        self._actor = task.build(inputs, self.normals)
        self._critic = task.build(inputs + actions, 1)
        self._actors = self._trained("actors", self._actor, learners)
        self._critics = self._trained("critics", self._critic, 2 * learners)
        self._target_critics = self.own("target_critics", self._critics)
        first = torch.full((learners, 1), math.log(settings.temperature))
        self._log_temperature = self.own("log_temperature", first)
        self.descents["log_temperature"] = Adam(self._log_temperature)

    def update(self, batch: Batch) -> Report:
        settings, now = self._settings, self._context.now
        temperature = self._log_temperature.exp()[..., None]
        next_normal, normal = batch.normal.chunk(2, dim=2)

        next_action, next_log = self._sample(self._actors, batch.next_observations, next_normal)
        next_q = critique(self._critic, self._target_critics, batch.next_observations, next_action)
        soft_q = next_q - temperature * next_log
        q, pull = critique_to_learn(self._critic, self._critics, batch.observations, batch.actions)
        errors = q - losses.clipped_double_q_target(batch.rewards, batch.discounts, soft_q)
        self.descents["critics"].step(pull(2 * errors * batch.weights), now(settings.critic_rate))
        self._target_critics.lerp_(self._critics, settings.tau)
        if not self.actors_learn:
            return Report(q, errors)

        actors = self._actors.detach().requires_grad_()
        action, log_density = self._sample(actors, batch.observations, normal)
        value = critique(self._critic, self._critics, batch.observations, action).amin(dim=0)
        loss = (temperature * log_density - value).sum() / value.shape[1]
        self.descents["actors"].step(torch.autograd.grad(loss, actors)[0], now(settings.actor_rate))

        surplus = -log_density.detach().mean(dim=1) - self._target_entropy
        self.descents["log_temperature"].step(surplus, now(settings.temperature_rate))
        return Report(q, errors)

    def _sample(
        self, actors: Tensor, observations: Tensor, normal: Tensor
    ) -> tuple[Tensor, Tensor]:
        mean, log_std = forward(self._actor, actors, observations).chunk(2, dim=2)
        given, log_density = losses.squashed_sample(mean, log_std.clamp(*LOG_STD_RANGE), normal)
        return self._through(observations, given), log_density
