"""The keys and networks of every actor-critic."""

from abc import abstractmethod

from mahrl.core.schedule import Rate
from mahrl.core.spec import Spec
from mahrl.errors import SettingError
from mahrl.learners.common.memory import learner_bytes
from mahrl.learners.common.method import GradientMethod
from mahrl.networks.base import Network
from mahrl.networks.dense import Dense
from mahrl.policies.base import Policy
from mahrl.schema import Amount, Positive, key


class ActorCriticMethod(GradientMethod):
    entropy: Rate = key(0.01, "The weight of the entropy bonus.")
    value_weight: Amount = key(0.5, "The weight of the value's squared error.")
    initial_std: Positive = key(1.0, "The first deviation of continuous actions, in half-ranges.")
    transformed_bellman: bool = key(
        False, "Values are h(return), where h(z) = sign(z) (sqrt(|z| + 1) - 1) + 0.01 z."
    )

    def check_fit(self, spec: Spec) -> None:
        super().check_fit(spec)
        if not self.networks(spec)[1]:
            reason = "this network gives the values too, so its actor cannot be frozen"
            self.refuse_unused(["critic_pretraining"], reason)
        if self.distance_reward and self.distance_reward.recompute:
            raise SettingError("distance_reward.recompute", "needs an off-policy method's replay")

    @property
    def tames_rewards(self) -> bool:
        return self.transformed_bellman or super().tames_rewards

    def networks(self, spec: Spec) -> tuple[Network, Network | None]:
        """The actor and the critic. An actor with memory or convolutions gives a local value."""
        inputs, outputs = self.inputs(spec).size, spec.continuous + spec.options
        actor = self.observer(spec, inputs, outputs)
        if self.central:  # it reads a frame once, and gives a value for each agent of its group
            sizes = self.central_size(spec), self.groups(spec).members.shape[1]
            critic = self.build(*sizes)
            return actor, Dense((sizes[0], *self.hidden, sizes[1])) if actor.memory_size else critic
        if actor.memory_size or self.convolves:
            return self.observer(spec, inputs, outputs + 1), None
        return actor, self.build(inputs, 1)

    def actors(self, spec: Spec) -> Policy:
        from mahrl.policies.actors import SamplingActor

        return SamplingActor(spec, self.networks(spec)[0], self.groups(spec), self.inputs(spec))

    @abstractmethod
    def rows_at_once(self) -> int: ...

    def learners_footprint(self, spec: Spec) -> dict[str, int]:
        networks, rows = filter(None, self.networks(spec)), self.rows_at_once()
        total = sum(learner_bytes(each, len(spec.agents), rows) for each in networks) // 2
        first = 4 * self.warmup * spec.frame_bytes if self.critic_pretraining else 0
        needs = {"method.hidden, method.envs, method.steps": total, "method.warmup": first}
        return super().learners_footprint(spec) | needs
