"""Soft actor-critic (Haarnoja et al. 2018), with a tuned temperature."""

import math

import torch

from mahrl.core.context import Context
from mahrl.learners.common import losses
from mahrl.learners.common.optimizers import Adam
from mahrl.learners.off_policy.learner import (
    Batch,
    Learner,
    Report,
    Task,
    critique,
    critique_to_learn,
)
from mahrl.learners.off_policy.settings import SACSettings
from mahrl.networks.autograd import forward, pullback


class SAC(Learner):
    def __init__(self, settings: SACSettings, task: Task, context: Context) -> None:
        super().__init__(context)
        learners, inputs, actions = task.learners, task.inputs, task.continuous
        self._settings, self._through, self.normals = (
            settings,
            task.through,
            2 * (task.goals or actions),
        )
        self._own, self._own_actions = self._mask(task.own_drives), self._mask(task.own_values)
        values = (task.goals or actions) if self._own is None else self._own.sum(dim=2)
        self._target_entropy = settings.target_entropy * values
        self._own_outputs = None if self._own is None else self._own.repeat(1, 1, 2)
        self._actor = task.build(inputs, self.normals)
        self._critic = task.build(inputs + actions, 1)
        self._actors = self._trained("actors", self._actor, learners, task.padded_inputs)
        self._critics = self._trained(
            "critics", self._critic, 2 * learners, task.padded_for_critics
        )
        self._target_critics = self.own("target_critics", self._critics)
        first = torch.full((learners, 1), math.log(settings.temperature))
        self._log_temperature = self.own("log_temperature", first)
        self.optimizers["log_temperature"] = Adam(self._log_temperature)

    def update(self, batch: Batch) -> Report:
        settings, now = self._settings, self._context.now
        temperature = self._log_temperature.exp()[..., None]
        next_normal, normal = batch.normal.chunk(2, dim=2)

        drive = forward(self._actor, self._actors, batch.next_observations)
        sample, next_log = losses.squashed_sample(drive, next_normal, self._own)
        next_action, _ = self._through(batch.next_observations, sample)
        next_q = critique(self._critic, self._target_critics, batch.next_observations, next_action)
        soft_q = next_q - temperature * next_log
        taken = losses.masked(batch.actions, self._own_actions)
        q, pull = critique_to_learn(self._critic, self._critics, batch.observations, taken)
        errors = q - losses.clipped_double_q_target(batch.rewards, batch.discounts, soft_q)
        self.optimizers["critics"].step(pull(2 * errors * batch.weights), now(settings.critic_rate))
        self._target_critics.lerp_(self._critics, settings.tau)
        if not self.actors_learn:
            return Report(q, errors)

        drive, to_weights = pullback(self._actor, self._actors, batch.observations)
        sample, log_density = losses.squashed_sample(drive, normal, self._own)
        action, to_sample = self._through(batch.observations, sample)
        inputs = torch.cat([batch.observations, action], dim=2)
        values, to_inputs = pullback(self._critic, self._critics, inputs, to_inputs=True)
        # The loss is the mean of temperature * log_density, less the lower of the twin values.
        first_is_lower = torch.le(*values.chunk(2))
        on_inputs = torch.add(
            *to_inputs(-torch.cat([first_is_lower, ~first_is_lower]).float()).chunk(2)
        )
        on_sample = to_sample(on_inputs[..., batch.observations.shape[2] :])
        slope = (
            losses.squashed_slopes(drive, normal, sample, on_sample, temperature) / drive.shape[1]
        )
        slope = losses.masked(slope, self._own_outputs)
        self.optimizers["actors"].step(to_weights(slope), now(settings.actor_rate))
        surplus = -log_density.mean(dim=1) - self._target_entropy
        self.optimizers["log_temperature"].step(surplus, now(settings.temperature_rate))
        return Report(q, errors)
