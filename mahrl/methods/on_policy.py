"""PPO, MAPPO, A2C and A3C. They take every action space."""

import pkgutil
from typing import TYPE_CHECKING, ClassVar

from mahrl.context import Context
from mahrl.learners.scaling import ObservationScaler
from mahrl.learners.settings import (
    A3CSettings,
    CentralSettings,
    OnPolicySettings,
    PPOSettings,
    SharedBy,
    learner_bytes,
)
from mahrl.methods.gradient import GradientMethod
from mahrl.policies.base import Policy
from mahrl.schema import Count, changed
from mahrl.spec import Spec

if TYPE_CHECKING:
    from mahrl.learners.agents import AgentLearners


class OnPolicy(OnPolicySettings, GradientMethod):
    LEARNERS: ClassVar[str]

    def policy(self, spec: Spec) -> Policy:
        from mahrl.policies.actors import SamplingActor

        return SamplingActor(spec, self.networks(spec)[0], self.groups(spec), self.inputs(spec))

    def learners(
        self, spec: Spec, scaler: ObservationScaler | None, context: Context
    ) -> "AgentLearners":
        learners: AgentLearners = pkgutil.resolve_name(self.LEARNERS)(self, spec, scaler, context)
        return learners

    def footprint(self, spec: Spec) -> dict[str, int]:
        networks, rows = filter(None, self.networks(spec)), self.envs * self.steps
        total = sum(learner_bytes(each, len(spec.agents), rows) for each in networks) // 2
        return {"method.hidden, method.envs, method.steps": total}


class PPO(PPOSettings, OnPolicy):
    """Proximal policy optimisation."""

    LEARNERS = "mahrl.learners.on_policy:PPO"


class MAPPO(CentralSettings, PPO):
    """PPO with critics that read the whole team (Yu et al. 2022)."""

    shared_by: SharedBy = changed(PPO, "shared_by", "type")


class A2C(OnPolicy):
    """Synchronous advantage actor-critic."""

    LEARNERS = "mahrl.learners.on_policy:A2C"

    envs: Count = changed(OnPolicySettings, "envs", 12)
    steps: Count = changed(OnPolicySettings, "steps", 5)


class A3C(A3CSettings, OnPolicy):
    """Advantage actor-critic with stale gradients from many actors."""

    LEARNERS = "mahrl.learners.on_policy:A3C"
