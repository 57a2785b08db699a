"""Soft Q-learning for discrete actions: the target takes a soft maximum (Haarnoja et al. 2017)."""

import math

from mahrl.learners.off_policy.learner import OffPolicyLearner, Report
from mahrl.learners.off_policy.method import OffPolicy
from mahrl.schema import Positive, Share, key


class SoftQLearner(OffPolicyLearner):
    def __init__(self, settings, task, context):
        super().__init__(settings, task, context)
        self.actor = self.new_actor(self.actions.options)  # a value for each action
        self.target_actor = self.new_target("target_q", self.actor)

    def critic_loss(self, q, target):
        return (q - target).square()

    def update(self, batch):
        alpha = self.settings.temperature
        next_q = self.target_actor(batch.next_observations)
        next_q = next_q.masked_fill(~batch.next_mask, -math.inf)
        soft_value = alpha * (next_q / alpha).logsumexp(dim=2, keepdim=True)
        target = batch.rewards + batch.discounts * soft_value
        q = self.actor(batch.observations).gather(2, self.actions.places(batch.actions))
        self.actor.minimise(self.critic_loss(q, target) * batch.weights, self.settings.rate)
        self.target_actor.follow(self.actor, self.settings.tau)
        return Report(q, target)

    def exploration(self):
        return {"epsilon": self.settings.epsilon}


class SoftQ(OffPolicy):
    """Soft Q-learning, for one discrete choice."""

    LEARNER = SoftQLearner

    temperature: Positive = key(0.05, "How soft the maximum is.")
    rate: Positive = key(1e-3, "The learning rate.")
    tau: Share = key(0.01, "How far the target network moves at each update.")
    epsilon: Share = key(0.1, "The chance of a random action in training.")

    @classmethod
    def objection(cls, spec):
        return "needs one discrete choice" if spec.continuous or len(spec.choices) != 1 else None
