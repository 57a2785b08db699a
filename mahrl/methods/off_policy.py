"""DQN, DDPG, TD3, SAC and D4PG: one replay and one schedule of updates, with different learners."""

import pkgutil
from typing import TYPE_CHECKING, Any, ClassVar

from mahrl.context import Context
from mahrl.learners import settings
from mahrl.learners.scaling import ObservationScaler
from mahrl.learners.settings import OffPolicySettings
from mahrl.methods.base import unless_bounded_box
from mahrl.methods.gradient import GradientMethod
from mahrl.policies.base import Policy
from mahrl.schedule import Rate, Schedule
from mahrl.schema import Count, changed
from mahrl.spec import Spec

if TYPE_CHECKING:
    from mahrl.learners.agents import AgentLearners


class OffPolicy(OffPolicySettings, GradientMethod):
    LEARNER: ClassVar[str]

    @classmethod
    def objection(cls, spec: Spec) -> str | None:
        return unless_bounded_box(spec)

    def _actions(self, spec: Spec) -> Any:
        """What the learner is told of the actions."""
        return spec.continuous

    def policy(self, spec: Spec) -> Policy:
        from mahrl.policies.actors import Actor

        inputs = self.inputs(spec)
        network = self.network(inputs.size, spec.continuous + spec.options)
        return Actor(spec, network, self.groups(spec), inputs)

    def learners(
        self, spec: Spec, scaler: ObservationScaler | None, context: Context
    ) -> "AgentLearners":
        from mahrl.learners.off_policy import OffPolicyLearners

        sizes = len(self.groups(spec)), self.inputs(spec).size, self._actions(spec)
        learner = pkgutil.resolve_name(self.LEARNER)(self, *sizes, context)
        return OffPolicyLearners(self, spec, learner, scaler, context)

    def footprint(self, spec: Spec) -> dict[str, int]:
        outputs = spec.options + getattr(self, "atoms", 1)
        network = self.network(self.inputs(spec).size + spec.continuous, outputs)
        return {
            "method.buffer": 2 * self.buffer * spec.frame_bytes,  # a checkpoint copies it
            "method.hidden, method.batch": settings.learner_bytes(
                network, len(spec.agents), self.batch
            ),
        }


class DQN(settings.DQNSettings, OffPolicy):
    """Deep Q-learning, for discrete actions."""

    LEARNER = "mahrl.learners.dqn:DQN"

    @classmethod
    def objection(cls, spec: Spec) -> str | None:
        for agent, space in zip(spec.agents, spec.action_spaces, strict=True):
            if space.kind == "Box":
                return f"needs discrete actions, and {agent} has {space}"
        return None

    def _actions(self, spec: Spec) -> Any:
        return spec.choices


class DDPG(settings.DDPGSettings, OffPolicy):
    """Deep deterministic policy gradients, for bounded Box actions."""

    LEARNER = "mahrl.learners.deterministic:DDPG"


class TD3(settings.TD3Settings, OffPolicy):
    """Twin delayed DDPG, for bounded Box actions."""

    LEARNER = "mahrl.learners.deterministic:TD3"


class SAC(settings.SACSettings, OffPolicy):
    """Soft actor-critic, for bounded Box actions."""

    LEARNER = "mahrl.learners.sac:SAC"

    def policy(self, spec: Spec) -> Policy:
        from mahrl.policies.actors import SquashedActor

        inputs = self.inputs(spec)
        network = self.network(inputs.size, 2 * spec.continuous)
        return SquashedActor(spec, network, self.groups(spec), inputs)


class D4PG(settings.D4PGSettings, OffPolicy):
    """Distributed distributional DDPG, for bounded Box actions."""

    LEARNER = "mahrl.learners.deterministic:D4PG"

    envs: Count = changed(OffPolicySettings, "envs", 4)
    steps: Count = changed(OffPolicySettings, "steps", 8)
    n_step: Count = changed(OffPolicySettings, "n_step", 5)
    noise: Rate = changed(
        settings.D4PGSettings,
        "noise",
        Schedule(start=2 / 3, kind="geometric", temperature=0.9999, per="episode"),
    )
