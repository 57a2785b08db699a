"""Off-policy methods: one replay and one schedule of updates, with different learners."""

import pkgutil
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from mahrl.context import Context
from mahrl.learners import settings
from mahrl.learners.scaling import ObservationScaler
from mahrl.learners.settings import OffPolicySettings, SharedBy
from mahrl.methods.base import unless_bounded, unless_bounded_box
from mahrl.methods.gradient import GradientMethod
from mahrl.networks.base import Network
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

    def check_fit(self, spec: Spec) -> None:
        super().check_fit(spec)
        settings.refuse_memory(self.actor(spec), self.id)

    def actor(self, spec: Spec) -> Network:
        return self.observer(spec, self.inputs(spec).size, spec.continuous + spec.options)

    def policy(self, spec: Spec) -> Policy:
        from mahrl.policies.actors import Actor

        return Actor(spec, self.actor(spec), self.groups(spec), self.inputs(spec))

    def learners(
        self, spec: Spec, scaler: ObservationScaler | None, context: Context
    ) -> "AgentLearners":
        from mahrl.learners.learner import Task
        from mahrl.learners.off_policy import OffPolicyLearners

        groups = self.groups(spec)
        sizes = len(groups), self.inputs(spec).size, spec.continuous, spec.choices
        team = tuple(groups.of_agent.tolist()) if self.central else ()
        task = Task(partial(self.observer, spec), *sizes, self.central_size(spec), team)
        learner = pkgutil.resolve_name(self.LEARNER)(self, task, context)
        return OffPolicyLearners(self, spec, learner, scaler, context)

    def _critic_outputs(self) -> int:
        return 1

    def footprint(self, spec: Spec) -> dict[str, int]:
        seen = self.inputs(spec).size + spec.continuous + self.central_size(spec)
        needs = self.replay_memory(
            "method", spec, self.observer(spec, seen, spec.options + self._critic_outputs())
        )
        if self.central == "state":
            needs["method.buffer"] += 16 * self.buffer * len(spec.agents) * spec.state_size
        return super().footprint(spec) | needs


class DQN(settings.DQNSettings, OffPolicy):
    """Deep Q-learning, for discrete actions."""

    LEARNER = "mahrl.learners.dqn:DQN"

    @classmethod
    def objection(cls, spec: Spec) -> str | None:
        for agent, space in zip(spec.agents, spec.action_spaces, strict=True):
            if space.kind == "Box":
                return f"needs discrete actions, and {agent} has {space}"
        return None


class DDPG(settings.DDPGSettings, OffPolicy):
    """Deep deterministic policy gradients, for bounded Box actions."""

    LEARNER = "mahrl.learners.deterministic:DDPG"


class TD3(settings.TD3Settings, OffPolicy):
    """Twin delayed DDPG, for bounded Box actions."""

    LEARNER = "mahrl.learners.deterministic:TD3"


class Central(settings.CentralSettings, OffPolicy):
    """Critics read the whole team, and its actions. Choices are trained straight through."""

    shared_by: SharedBy = changed(OffPolicy, "shared_by", "type")

    @classmethod
    def objection(cls, spec: Spec) -> str | None:
        return unless_bounded(spec)

    def check_fit(self, spec: Spec) -> None:
        super().check_fit(spec)
        self.refuse_unused(
            ["convolutions"], f"{self.id}'s critics read several pictures; use mappo"
        )


class MADDPG(Central, DDPG):
    """DDPG with critics that read the whole team (Lowe et al. 2017)."""


class MATD3(Central, TD3):
    """TD3 with critics that read the whole team (Ackermann et al. 2019)."""


class SAC(settings.SACSettings, OffPolicy):
    """Soft actor-critic, for bounded Box actions."""

    LEARNER = "mahrl.learners.sac:SAC"

    def policy(self, spec: Spec) -> Policy:
        from mahrl.policies.actors import SquashedActor

        inputs = self.inputs(spec)
        network = self.observer(spec, inputs.size, 2 * spec.continuous)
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

    def _critic_outputs(self) -> int:
        return self.atoms
