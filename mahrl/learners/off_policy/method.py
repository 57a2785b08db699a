"""Off-policy methods: one replay and one schedule of updates, with different learners."""

import pkgutil
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, ClassVar

from mahrl.core.context import Context
from mahrl.core.schedule import Rate, Schedule
from mahrl.core.spaces import Space
from mahrl.core.spec import Spec
from mahrl.errors import SettingError
from mahrl.learners.common.memory import learner_bytes
from mahrl.learners.common.method import GradientMethod
from mahrl.learners.common.settings import CentralSettings, SharedBy
from mahrl.learners.off_policy import settings as settings
from mahrl.learners.off_policy.settings import OffPolicySettings
from mahrl.methods.base import unless_bounded, unless_bounded_box
from mahrl.networks.map_settings import refuse_drop_path
from mahrl.policies.base import Policy
from mahrl.policies.connected_settings import Connected
from mahrl.policies.scaling import ObservationScaler
from mahrl.schema import Count, Switch, changed, key

if TYPE_CHECKING:
    from mahrl.learners.common.agents import AgentLearners
    from mahrl.policies.actors import Actor


class OffPolicy(OffPolicySettings, GradientMethod):
    LEARNER: ClassVar[str]

    connected: Annotated[Connected | None, Switch] = key(
        None, "The actor sets goals, and learns through a lower policy that acts to reach them."
    )

    @classmethod
    def objection(cls, spec: Spec) -> str | None:
        return unless_bounded_box(spec)

    def check_fit(self, spec: Spec) -> None:
        super().check_fit(spec)
        settings.refuse_memory(self.actor(spec), self.id)
        refuse_drop_path(self.network, self.id)
        if self.connected:
            self.refuse_unused(["convolutions"], "a goal is a change in values, not in a picture")
            if self.connected.pretraining and not self.warmup:
                raise SettingError("connected.pretraining", "needs the frames of method.warmup")

    def _actor(self, spec: Spec) -> "Actor":
        from mahrl.policies.actors import Actor

        return Actor(spec, self.actor(spec), self.groups(spec), self.inputs(spec))

    def actors(self, spec: Spec) -> Policy:
        from mahrl.policies.connected import ConnectedPolicy

        if not self.connected:
            return self._actor(spec)
        goals = Space("Box", self.connected.places(spec).shape, low=(-1.0,), high=(1.0,))
        upper = self._actor(replace(spec, action_spaces=(goals,) * len(spec.agents)))
        return ConnectedPolicy(spec, upper, self.connected)

    def learners(
        self, spec: Spec, scaler: ObservationScaler | None, context: Context
    ) -> "AgentLearners":
        from mahrl.learners.off_policy.connected import ConnectedLearners
        from mahrl.learners.off_policy.learner import Task
        from mahrl.learners.off_policy.training import OffPolicyLearners

        groups = self.groups(spec)
        sizes = len(groups), self.inputs(spec).size, spec.continuous, spec.choices
        team = tuple(groups.of_agent.tolist()) if self.central else ()
        task = Task(partial(self.observer, spec), *sizes, self.central_size(spec), team)
        task = task.padded_for(spec, groups)
        new = partial(pkgutil.resolve_name(self.LEARNER), self, context=context)
        if self.connected:
            return ConnectedLearners(self, self.connected, spec, task, new, scaler, context)
        return OffPolicyLearners(self, spec, new(task), scaler, context)

    def _critic_outputs(self) -> int:
        return 1

    def learners_footprint(self, spec: Spec) -> dict[str, int]:
        seen = self.inputs(spec).size + spec.continuous + self.central_size(spec)
        needs = self.replay_memory(
            "method", spec, self.observer(spec, seen, spec.options + self._critic_outputs())
        )
        if self.connected:
            lower = self.connected.build(2 * seen, spec.continuous)
            needs["method.connected.hidden"] = learner_bytes(lower, len(spec.agents), self.batch)
        if self.central == "state":
            needs["method.buffer"] += 16 * self.buffer * len(spec.agents) * spec.state_size
        return super().learners_footprint(spec) | needs


class DQN(settings.DQNSettings, OffPolicy):
    """Deep Q-learning, for discrete actions."""

    LEARNER = "mahrl.learners.off_policy.dqn:DQN"

    @classmethod
    def objection(cls, spec: Spec) -> str | None:
        for agent, space in zip(spec.agents, spec.action_spaces, strict=True):
            if space.kind == "Box":
                return f"needs discrete actions, and {agent} has {space}"
        return None

    def check_fit(self, spec: Spec) -> None:
        self.refuse_unused(
            ["connected"], "needs a gradient through actions, and dqn's are discrete"
        )
        self.refuse_unused(["critic_pretraining"], "needs an actor to freeze, and dqn has only Q")
        super().check_fit(spec)


class DDPG(settings.DDPGSettings, OffPolicy):
    """Deep deterministic policy gradients, for bounded Box actions."""

    LEARNER = "mahrl.learners.off_policy.ddpg:DDPG"


class TD3(settings.TD3Settings, OffPolicy):
    """Twin delayed DDPG, for bounded Box actions."""

    LEARNER = "mahrl.learners.off_policy.ddpg:TD3"


class Central(CentralSettings, OffPolicy):
    """Critics read the whole team, and its actions. Choices are trained straight through."""

    shared_by: SharedBy = changed(OffPolicy, "shared_by", "type")

    @classmethod
    def objection(cls, spec: Spec) -> str | None:
        return unless_bounded(spec)

    def check_fit(self, spec: Spec) -> None:
        reason = f"{self.id}'s critics read teammates' actions, which their goals would not give"
        self.refuse_unused(["connected"], reason)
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

    LEARNER = "mahrl.learners.off_policy.sac:SAC"

    def _actor(self, spec: Spec) -> "Actor":
        from mahrl.policies.actors import SquashedActor

        inputs = self.inputs(spec)
        network = self.observer(spec, inputs.size, 2 * spec.continuous)
        return SquashedActor(spec, network, self.groups(spec), inputs)


class D4PG(settings.D4PGSettings, OffPolicy):
    """Distributed distributional DDPG, for bounded Box actions."""

    LEARNER = "mahrl.learners.off_policy.ddpg:D4PG"

    envs: Count = changed(OffPolicySettings, "envs", 4)
    steps: Count = changed(OffPolicySettings, "steps", 8)
    n_step: Count = changed(OffPolicySettings, "n_step", 5)
    noise: Rate = changed(
        settings.D4PGSettings,
        "noise",
        Schedule(start=2 / 3, kind="geometric", temperature=0.9999, per="episode"),
    )

    @property
    def centres_rewards(self) -> bool:
        """A stated bound could not follow the centre, whose worth may vary through an episode."""
        return self.lowest_return is None and self.highest_return is None

    def _critic_outputs(self) -> int:
        return self.atoms
