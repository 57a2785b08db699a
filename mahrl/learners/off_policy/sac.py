"""Soft actor-critic (Haarnoja et al. 2018), with a tuned temperature."""

import math
from typing import TYPE_CHECKING

from mahrl.core.context import Context
from mahrl.core.schedule import Rate
from mahrl.core.spec import Spec
from mahrl.learners.common.backend import Tensor, optimizers, torch
from mahrl.learners.common.losses import LOG_SQRT_2PI, masked
from mahrl.learners.common.trainable import by_hand
from mahrl.learners.off_policy import gradients
from mahrl.learners.off_policy.learner import Batch, OffPolicyLearner, Report, Task
from mahrl.learners.off_policy.method import OffPolicy
from mahrl.learners.off_policy.settings import CriticSettings
from mahrl.policies.base import LOG_STD_RANGE
from mahrl.schema import Number, Positive, key

if TYPE_CHECKING:
    from mahrl.policies.actors import Actor


class SACSettings(CriticSettings):
    temperature: Positive = key(1.0, "The first weight of entropy against reward.")
    temperature_rate: Rate = key(1e-3, "How fast that weight is tuned (Adam); 0 fixes it.")
    target_entropy: Number = key(-1.0, "The entropy that it is tuned for, per action value.")


class SACLearner(OffPolicyLearner):
    """Losses are [..., learners, rows, 1], and so are `log_pi` and `q`."""

    settings: SACSettings

    def __init__(self, settings: SACSettings, task: Task, context: Context) -> None:
        super().__init__(settings, task, context)
        values = task.goals or task.continuous
        self.actor, self.normals = self.new_actor(2 * values), 2 * values
        self.critic = self.new_critic(twins=2)
        self.target_critic = self.new_target("target_critics", self.critic)
        own = values if self.own_outputs is None else self.own_outputs.sum(dim=2)
        self.target_entropy = settings.target_entropy * own
        first = torch.full((task.learners, 1), math.log(settings.temperature))
        self.log_alpha = self.own("log_temperature", first)
        self.optimizers["log_temperature"] = optimizers.Adam(self.log_alpha)

    def target(self, batch: Batch, next_q: Tensor, next_log_pi: Tensor, alpha: Tensor) -> Tensor:
        soft_value = next_q.amin(dim=0) - alpha * next_log_pi
        return torch.addcmul(batch.rewards, batch.discounts, soft_value)

    def critic_loss(self, q: Tensor, target: Tensor) -> Tensor:
        return (q - target).square()

    def actor_loss(self, q: Tensor, log_pi: Tensor, alpha: Tensor) -> Tensor:
        return alpha * log_pi - q.min(dim=0).values

    def sample(self, outputs: Tensor, normal: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """tanh of a Gaussian sample from the actor's outputs; its `log_pi`; the log deviations."""
        mean, log_std = outputs.chunk(2, dim=2)
        log_std = log_std.clamp(*LOG_STD_RANGE)
        sample = torch.addcmul(mean, log_std.exp(), normal)
        # log(1 - tanh(x)^2), in a form that stays finite.
        log_jacobian = 2 * (math.log(2) - sample - torch.nn.functional.softplus(-2 * sample))
        each = -0.5 * normal.square() - LOG_SQRT_2PI - log_std - log_jacobian
        return sample.tanh(), masked(each, self.own_outputs).sum(dim=2, keepdim=True), log_std

    def update(self, batch: Batch) -> Report:
        alpha, after = self.log_alpha.exp()[..., None], batch.next_observations
        next_normal, normal = batch.normal.chunk(2, dim=2)
        chosen, next_log_pi, _ = self.sample(self.actor.frozen(after), next_normal)
        next_q = self.target_critic(after, self.as_actions(after, chosen))
        target = self.target(batch, next_q, next_log_pi, alpha)
        q = self.update_critic(batch, batch.observations, target)
        self.target_critic.follow(self.critic, self.settings.tau)

        if self.actors_learn:
            entropy = -self.update_actor(batch.observations, normal, alpha).mean(dim=1)
            rate = self.now(self.settings.temperature_rate)
            self.optimizers["log_temperature"].step(entropy - self.target_entropy, rate)
        return Report(q, target)

    @by_hand(gradients.soft_actor)
    def update_actor(self, observations: Tensor, normal: Tensor, alpha: Tensor) -> Tensor:
        """Returns `log_pi`."""
        chosen, log_pi, _ = self.sample(self.actor(observations), normal)
        q = self.critic.frozen(observations, self.as_actions(observations, chosen))
        loss = self.actor_loss(q, log_pi, alpha).mean(dim=1)
        self.actor.minimise(loss, self.now(self.settings.actor_rate))
        return log_pi.detach()


class SAC(SACSettings, OffPolicy):
    """Soft actor-critic, for bounded Box actions."""

    LEARNER = SACLearner

    def _actor(self, spec: Spec) -> Actor:
        from mahrl.policies.actors import SquashedActor

        inputs = self.inputs(spec)
        network = self.observer(spec, inputs.size, 2 * spec.continuous)
        return SquashedActor(spec, network, self.groups(spec), inputs)
