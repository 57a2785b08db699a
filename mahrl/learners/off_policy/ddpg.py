"""DDPG (Lillicrap et al. 2016), and with central critics, MADDPG (Lowe et al. 2017)."""

from mahrl.core.context import Context
from mahrl.core.schedule import Rate
from mahrl.learners.common.backend import Tensor, autograd, torch
from mahrl.learners.common.losses import masked
from mahrl.learners.common.trainable import by_hand
from mahrl.learners.off_policy import gradients
from mahrl.learners.off_policy.learner import Batch, OffPolicyLearner, Report, Task
from mahrl.learners.off_policy.method import Central, OffPolicy
from mahrl.learners.off_policy.settings import CriticSettings
from mahrl.schema import Amount, key


class DDPGSettings(CriticSettings):
    noise: Rate = key(
        0.2, "The deviation of noise on training actions, in half-ranges; or a choice's epsilon."
    )
    saturation_penalty: Amount = key(
        0.01, "The cost of the actor's squared outputs before tanh, where it could otherwise stick."
    )


class DDPGLearner(OffPolicyLearner):
    """Losses are [..., learners, rows, 1]."""

    settings: DDPGSettings
    twins = critic_outputs = actor_every = 1

    def __init__(self, settings: DDPGSettings, task: Task, context: Context) -> None:
        super().__init__(settings, task, context)
        self.actor = self.new_actor(task.goals or self.actions.width)
        self.critic = self.new_critic(self.twins, self.critic_outputs)
        self.target_actor = self.new_target("target_actors", self.actor)
        self.target_critic = self.new_target("target_critics", self.critic)
        self.first_critic, self.normals = self.critic.first_twin(), task.continuous

    def target(self, batch: Batch, next_q: Tensor) -> Tensor:
        return torch.addcmul(batch.rewards, batch.discounts, next_q[0])

    def critic_loss(self, q: Tensor, target: Tensor) -> Tensor:
        return (q - target).square()

    def actor_loss(self, q: Tensor, outputs: Tensor) -> Tensor:
        """`outputs` are the actor's before tanh, and `q` is the value of its action."""
        return self.settings.saturation_penalty * outputs.square().sum(dim=2, keepdim=True) - q

    def smoothed(self, action: Tensor, normal: Tensor) -> Tensor:
        """The action that a target is taken at, from the target actor's."""
        return action

    def update(self, batch: Batch) -> Report:
        settings, (seen, next_seen) = self.settings, self.critics_view(batch)
        greedy = self.actions.greedy(self.target_actor(batch.next_observations), batch.next_mask)
        action = self.smoothed(self.as_actions(batch.next_observations, greedy), batch.normal)
        target = self.target(batch, self.target_critic(next_seen, masked(action, self.own_actions)))
        q = self.update_critic(batch, seen, target)

        if self.critic.steps % self.actor_every == 0:
            if self.actors_learn:
                self.update_actor(batch, seen)
                self.target_actor.follow(self.actor, settings.tau)
            self.target_critic.follow(self.critic, settings.tau)
        return Report(q, target)

    @by_hand(gradients.deterministic_actor)
    def update_actor(self, batch: Batch, seen: Tensor) -> None:
        outputs = masked(self.actor(batch.observations), self.own_outputs)
        action = self.as_actions(batch.observations, self.actions.greedy(outputs, batch.mask))
        loss = self.actor_loss(self.value(self.first_critic(seen, action)), outputs)
        self.actor.minimise(loss.mean(dim=1), self.now(self.settings.actor_rate))

    def critics_view(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """All that critics read besides their own agent's action, before and after the step."""
        if (team := batch.team) is None:
            return batch.observations, batch.next_observations
        owners, by_agent = list(self.task.learner_of), team.next_inputs.flatten(0, 1).swapaxes(0, 1)
        outputs = autograd.forward(self.actor.network, self.target_actor.weights[owners], by_agent)
        outputs = outputs.swapaxes(0, 1).unflatten(0, team.others.shape[:2])
        own = None if self.own_actions is None else self.own_actions[owners, 0]
        taken = masked(self.actions.encoded(team.actions) * team.others, own)
        expected = self.smoothed(self.actions.greedy(outputs, team.next_mask), team.normal)
        expected = masked(expected * team.next_others, own)
        return (
            torch.cat([batch.observations, team.seen, taken.flatten(2)], dim=2),
            torch.cat([batch.next_observations, team.next_seen, expected.flatten(2)], dim=2),
        )

    def exploration(self) -> dict[str, float]:
        wanted = {"noise": self.actions.continuous, "epsilon": self.actions.options}
        return {name: self.now(self.settings.noise) for name, count in wanted.items() if count}


class DDPG(DDPGSettings, OffPolicy):
    """Deep deterministic policy gradients, for bounded Box actions."""

    LEARNER = DDPGLearner


class MADDPG(Central, DDPG):
    """DDPG with critics that read the whole team (Lowe et al. 2017)."""
