"""TD3 (Fujimoto et al. 2018) for a stack of independent learners, updated as one."""

from typing import NamedTuple

import torch
from numpy.random import Generator
from torch import Tensor

from mahrl.arrays import Parameters, State
from mahrl.learners import losses
from mahrl.learners.adam import Adam
from mahrl.learners.settings import TD3Settings
from mahrl.networks.autograd import forward

CRITICS = 2


class Batch(NamedTuple):
    """Each is [learners, rows, *]."""

    observations: Tensor
    actions: Tensor
    rewards: Tensor
    discounts: Tensor  # 0 where the episode terminated; truncation still bootstraps
    next_observations: Tensor
    normal: Tensor  # standard normal noise, shaped like the actions


class TD3:
    """actors [learners, size]; critics [2 * learners, size], all first critics leading."""

    def __init__(
        self,
        settings: TD3Settings,
        learners: int,
        inputs: int,
        actions: int,
        rng: Generator,
        device: str,
    ) -> None:
        self.settings = settings
        self._actor, self._critic = (
            settings.actor(inputs, actions),
            settings.critic(inputs, actions),
        )
        self.actors = torch.tensor(self._actor.draw(learners, rng), device=device)
        self.critics = torch.tensor(self._critic.draw(CRITICS * learners, rng), device=device)
        self.target_actors, self.target_critics = self.actors.clone(), self.critics.clone()
        self._actor_adam = Adam(self.actors, settings.actor_rate)
        self._critic_adam = Adam(self.critics, settings.critic_rate)

    def update(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """One update of every learner. Returns their Q and TD errors [2, learners, rows, 1]."""
        settings = self.settings
        action = self._act(self.target_actors, batch.next_observations)
        noise = batch.normal, settings.target_noise, settings.target_noise_clip
        action = losses.smoothed_action(action, *noise)
        next_q = self._q(self.target_critics, batch.next_observations, action)
        target = losses.clipped_double_q_target(batch.rewards, batch.discounts, next_q)

        critics = self.critics.detach().requires_grad_()
        q = self._q(critics, batch.observations, batch.actions)
        errors = q.detach() - target
        # Twice the error over the rows is the slope of each critic's mean squared error.
        self._critic_adam.step(*torch.autograd.grad(q, critics, errors * (2 / q.shape[2])))

        if self._critic_adam.steps % settings.actor_every == 0:
            actors, first_critics = self.actors.detach().requires_grad_(), self.critics[: len(q[0])]
            drive = forward(self._actor, actors, batch.observations)
            value = self._q(first_critics, batch.observations, drive.tanh())
            loss = losses.actor_loss(value, drive, settings.saturation_penalty)
            self._actor_adam.step(*torch.autograd.grad(loss, actors))
            self.target_actors.lerp_(self.actors, settings.tau)
            self.target_critics.lerp_(self.critics, settings.tau)
        return q.detach(), errors

    def _act(self, actors: Tensor, observations: Tensor) -> Tensor:
        return forward(self._actor, actors, observations).tanh()

    def _q(self, critics: Tensor, observations: Tensor, actions: Tensor) -> Tensor:
        """[critics of each learner, learners, rows, 1]"""
        values = forward(self._critic, critics, torch.cat([observations, actions], dim=2))
        return values.view(-1, *actions.shape[:2], 1)

    def learned(self) -> Parameters:
        return {name: getattr(self, name).numpy(force=True).copy() for name in _NETWORKS}

    def set_learned(self, learned: Parameters) -> None:
        for name in _NETWORKS:
            getattr(self, name).copy_(torch.from_numpy(learned[name]))

    def state(self) -> State:
        return {"actor_adam": self._actor_adam.state(), "critic_adam": self._critic_adam.state()}

    def load(self, state: State) -> None:
        self._actor_adam.load(state["actor_adam"])
        self._critic_adam.load(state["critic_adam"])


_NETWORKS = ("actors", "critics", "target_actors", "target_critics")
