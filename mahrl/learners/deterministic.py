"""Deterministic policy gradients: DDPG, and TD3 and D4PG as changes to its critic."""

import numpy as np
import torch
from torch import Tensor

from mahrl.arrays import Array, Parameters
from mahrl.context import Context
from mahrl.learners import losses
from mahrl.learners.learner import Batch, Learner, Report, critique, critique_to_learn
from mahrl.learners.settings import D4PGSettings, DDPGSettings, TD3Settings
from mahrl.networks.autograd import forward


class DDPG(Learner):
    """Lillicrap et al. 2016."""

    critics_each = critic_outputs = actor_every = 1

    def __init__(
        self, settings: DDPGSettings, learners: int, inputs: int, actions: int, context: Context
    ) -> None:
        super().__init__(context)
        self._settings = settings
        self._actor = settings.network(inputs, actions)
        self._critic = settings.network(inputs + actions, self.critic_outputs)
        self._actors = self._trained("actors", self._actor, learners)
        self._critics = self._trained("critics", self._critic, self.critics_each * learners)
        self._target_actors = self._own("target_actors", self._actors)
        self._target_critics = self._own("target_critics", self._critics)

    def exploration(self) -> Parameters:
        return {"noise": np.array([self._context.now(self._settings.noise)], np.float32)}

    def update(self, batch: Batch) -> Report:
        settings, now = self._settings, self._context.now
        next_action = self._next_action(batch)
        following = critique(
            self._critic, self._target_critics, batch.next_observations, next_action
        )
        outputs, pull = critique_to_learn(self._critic, self._critics, batch)
        report, slope = self._judge(outputs, following, batch)
        self.descents["critics"].step(pull(slope * batch.weights), now(settings.critic_rate))

        if self.descents["critics"].steps % self.actor_every == 0:
            actors, first_critics = (
                self._actors.detach().requires_grad_(),
                self._critics[: len(self._actors)],
            )
            drive = forward(self._actor, actors, batch.observations)
            value = self._value(
                critique(self._critic, first_critics, batch.observations, drive.tanh())
            )
            loss = losses.actor_loss(value, drive, settings.saturation_penalty)
            self.descents["actors"].step(
                torch.autograd.grad(loss, actors)[0], now(settings.actor_rate)
            )
            self._target_actors.lerp_(self._actors, settings.tau)
            self._target_critics.lerp_(self._critics, settings.tau)
        return report

    def _next_action(self, batch: Batch) -> Tensor:
        return forward(self._actor, self._target_actors, batch.next_observations).tanh_()

    def _judge(self, outputs: Tensor, following: Tensor, batch: Batch) -> tuple[Report, Tensor]:
        """The report, and the slope of each row's loss against the critics' outputs."""
        errors = outputs - losses.clipped_double_q_target(batch.rewards, batch.discounts, following)
        return Report(outputs, errors), 2 * errors

    def _value(self, outputs: Tensor) -> Tensor:
        return outputs


class TD3(DDPG):
    """Fujimoto et al. 2018: twin critics, noisy target actions and a delayed actor."""

    critics_each = 2

    def __init__(
        self, settings: TD3Settings, learners: int, inputs: int, actions: int, context: Context
    ) -> None:
        super().__init__(settings, learners, inputs, actions, context)
        self.actor_every = settings.actor_every
        self._smoothing = settings.target_noise, settings.target_noise_clip

    def _next_action(self, batch: Batch) -> Tensor:
        action = super()._next_action(batch)
        return losses.smoothed_action(
            action, batch.normal[..., : action.shape[2]], *self._smoothing
        )


class D4PG(DDPG):
    """Barth-Maron et al. 2018: the critic gives a distribution of returns over fixed atoms."""

    def __init__(
        self, settings: D4PGSettings, learners: int, inputs: int, actions: int, context: Context
    ) -> None:
        self.critic_outputs = settings.atoms
        super().__init__(settings, learners, inputs, actions, context)
        span = settings.lowest_return, settings.highest_return
        self._atoms = torch.linspace(*span, settings.atoms, device=context.device)

    def _judge(self, outputs: Tensor, following: Tensor, batch: Batch) -> tuple[Report, Tensor]:
        chances_t = following.softmax(dim=3)
        target = losses.projected_target(batch.rewards, batch.discounts, chances_t[0], self._atoms)
        logs = outputs.log_softmax(dim=3)
        chances, cross_entropy = logs.exp(), -(target * logs).sum(dim=3, keepdim=True)
        return Report(self._mean(chances), cross_entropy), chances - target

    def _value(self, outputs: Tensor) -> Tensor:
        return self._mean(outputs.softmax(dim=3))

    def _mean(self, chances: Tensor) -> Tensor:
        return (chances * self._atoms).sum(dim=3, keepdim=True)

    def loss(self, errors: Tensor) -> Tensor:
        return errors

    def pictures(self, inputs: Tensor, actions: Tensor) -> dict[str, Array]:
        """Time runs to the right, and the highest return is at the top."""
        chances = critique(self._critic, self._critics, inputs, actions)[0].softmax(dim=2)
        chances /= chances.amax(dim=2, keepdim=True)
        return {"return_distribution": chances.flip(2).transpose(1, 2).numpy(force=True)}
