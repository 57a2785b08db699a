"""Deep Q-learning (Mnih et al. 2015). With several choices, Q is the sum of one value for each."""

from mahrl.core.context import Context
from mahrl.core.schedule import Chance, Rate, Schedule
from mahrl.core.spec import Spec
from mahrl.learners.common.backend import Tensor, torch
from mahrl.learners.common.losses import masked
from mahrl.learners.common.trainable import by_hand
from mahrl.learners.off_policy import gradients
from mahrl.learners.off_policy.learner import Batch, OffPolicyLearner, Report, Task
from mahrl.learners.off_policy.method import OffPolicy
from mahrl.methods.base import unless_discrete
from mahrl.schema import Count, Settings, key


class DQNSettings(Settings):
    rate: Rate = key(1e-3, "The learning rate (Adam).")
    epsilon: Chance = key(
        Schedule(start=1, floor=0.05, frames=10_000), "The chance of a random action."
    )
    target_every: Count = key(100, "Updates between copies to the target network.")
    double: bool = key(True, "Pick the next action with the learning network (double DQN).")


class DQNLearner(OffPolicyLearner):
    """The `actor` is the Q-network. Targets and losses are [learners, rows, 1]."""

    settings: DQNSettings

    def __init__(self, settings: DQNSettings, task: Task, context: Context) -> None:
        super().__init__(settings, task, context)
        self.actor = self.new_actor(self.actions.options)
        self.target_actor = self.new_target("targets", self.actor)

    def target(self, batch: Batch) -> Tensor:
        values = self.target_actor(batch.next_observations)
        picker = self.actor.frozen(batch.next_observations) if self.settings.double else values
        next_q = self.q_of(values, self.actions.best(picker, batch.next_mask))
        return torch.addcmul(batch.rewards, batch.discounts, next_q)

    def critic_loss(self, q: Tensor, target: Tensor) -> Tensor:
        return (q - target).square()

    def q_of(self, values: Tensor, options: Tensor) -> Tensor:
        """From every option's value, and the places [learners, rows, choices] of those taken."""
        return masked(values, self.own_actions).gather(2, options).sum(dim=2, keepdim=True)

    def update(self, batch: Batch) -> Report:
        q = self.update_q(batch, target := self.target(batch))
        if self.actor.steps % self.settings.target_every == 0:
            self.target_actor.follow(self.actor, tau=1)
        return Report(q, target)

    @by_hand(gradients.q_network)
    def update_q(self, batch: Batch, target: Tensor) -> Tensor:
        q = self.q_of(self.actor(batch.observations), self.actions.places(batch.actions))
        loss = self.critic_loss(q, target) * batch.weights
        self.actor.minimise(loss, self.now(self.settings.rate))
        return q

    def exploration(self) -> dict[str, float]:
        return {"epsilon": self.now(self.settings.epsilon)}


class DQN(DQNSettings, OffPolicy):
    """Deep Q-learning, for discrete actions."""

    LEARNER = DQNLearner

    @classmethod
    def objection(cls, spec: Spec) -> str | None:
        return unless_discrete(spec)

    def check_fit(self, spec: Spec) -> None:
        reason = "needs a gradient through actions, and dqn's are discrete"
        self.refuse_unused(["connected"], reason)
        self.refuse_unused(["critic_pretraining"], "needs an actor to freeze, and dqn has only Q")
        super().check_fit(spec)
