"""Off-policy methods: one replay and one schedule of updates, with different learners."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, ClassVar

from mahrl.core.context import Context
from mahrl.core.spaces import Space
from mahrl.core.spec import Spec
from mahrl.errors import SettingError
from mahrl.learners.common.agents import AgentLearners
from mahrl.learners.common.memory import learner_bytes
from mahrl.learners.common.method import GradientMethod
from mahrl.learners.common.settings import CentralSettings, SharedBy
from mahrl.learners.off_policy.learner import OffPolicyLearner, Task
from mahrl.learners.off_policy.settings import ReplaySettings, refuse_memory
from mahrl.methods.base import unless_bounded, unless_bounded_box
from mahrl.networks.map_settings import refuse_drop_path
from mahrl.policies.base import Policy
from mahrl.policies.connected_settings import Connected
from mahrl.policies.scaling import ObservationScaler
from mahrl.schema import Switch, Whole, changed, key

if TYPE_CHECKING:
    from mahrl.policies.actors import Actor


class OffPolicy(ReplaySettings, GradientMethod):
    LEARNER: ClassVar[type[OffPolicyLearner]]

    warmup: Whole = changed(GradientMethod, "warmup", 1000)
    connected: Annotated[Connected | None, Switch] = key(
        None, "The actor sets goals, and learns through a lower policy that acts to reach them."
    )

    @classmethod
    def objection(cls, spec: Spec) -> str | None:
        return unless_bounded_box(spec)

    def check_fit(self, spec: Spec) -> None:
        super().check_fit(spec)
        refuse_memory(self.actor(spec), self.id)
        refuse_drop_path(self.network, self.id)
        if self.connected:
            self.refuse_unused(["convolutions"], "a goal is a change in values, not in a picture")
            if self.connected.pretraining and not self.warmup:
                raise SettingError("connected.pretraining", "needs the frames of method.warmup")

    def _actor(self, spec: Spec) -> Actor:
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
    ) -> AgentLearners:
        from mahrl.learners.off_policy.connected import ConnectedLearners
        from mahrl.learners.off_policy.training import OffPolicyLearners

        groups = self.groups(spec)
        sizes = len(groups), self.inputs(spec).size, spec.continuous, spec.choices
        team = tuple(groups.of_agent.tolist()) if self.central else ()
        task = Task(partial(self.observer, spec), *sizes, self.central_size(spec), team)
        task = task.padded_for(spec, groups)
        if self.connected:
            return ConnectedLearners(self, self.connected, spec, task, scaler, context)
        return OffPolicyLearners(self, spec, self.LEARNER(self, task, context), scaler)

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
