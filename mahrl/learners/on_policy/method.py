"""PPO, MAPPO, A2C, A3C and ACKTR. They take every action space."""

import pkgutil
from abc import abstractmethod
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

from mahrl.core.context import Context
from mahrl.core.spec import USUAL_STEPS, Spec
from mahrl.domains.base import DomainSettings
from mahrl.errors import SettingError
from mahrl.learners.common.memory import learner_bytes
from mahrl.learners.common.method import GradientMethod
from mahrl.learners.common.settings import ActorCriticSettings, CentralSettings, SharedBy
from mahrl.learners.imitation.pretrained import pretrained_teacher
from mahrl.learners.on_policy.settings import (
    A3CSettings,
    ACKTRSettings,
    OnPolicySettings,
    PPOSettings,
)
from mahrl.optimizer import Archive, Optimizer
from mahrl.plans import Plan, Segments
from mahrl.policies.base import Policy
from mahrl.policies.scaling import ObservationScaler
from mahrl.schema import Count, changed

if TYPE_CHECKING:
    from mahrl.learners.common.agents import AgentLearners
    from mahrl.learners.on_policy import training

SNAPSHOT_BYTES = 4096  # a guess, for the check on memory


class ActorCriticMethod(ActorCriticSettings, GradientMethod):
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


class OnPolicy(OnPolicySettings, ActorCriticMethod):
    LEARNERS: ClassVar[str]

    def actors(self, spec: Spec) -> Policy:
        if not (self.advice or self.shaping):
            return super().actors(spec)
        from mahrl.policies.advised import AdvisedActor

        parts = self.networks(spec)[0], self.groups(spec), self.inputs(spec)
        return AdvisedActor(spec, *parts, self.advice.confidence if self.advice else 1.0)

    def check_domain(self, domain: DomainSettings) -> None:
        if self.refresh:
            with closing(domain.build()) as built:
                if not built.has_snapshots:
                    hooks = (
                        "snapshot() and restore(snapshot), or a batched one with its own snapshots"
                    )
                    reason = f"{domain.title} has no snapshots to go back to; it needs an env with"
                    raise SettingError("method.refresh", f"{reason} {hooks}")

    def consult(self, spec: Spec, archive: Archive) -> None:
        super().consult(spec, archive)
        if self.teacher is not None:
            pretrained_teacher(self, spec, archive, self.teacher)

    def plan(self, spec: Spec) -> Plan:
        plan = Segments(self.envs, self.steps, self.central == "state", bool(self.refresh))
        return replace(plan, extra_frames=self.refresh.most_frames) if self.refresh else plan

    def learners(
        self, spec: Spec, scaler: ObservationScaler | None, context: Context
    ) -> "AgentLearners":
        learners: AgentLearners = pkgutil.resolve_name(self.LEARNERS)(self, spec, scaler, context)
        return learners

    def auxiliaries(self, learners: "training.A2C") -> dict[str, Optimizer]:
        from mahrl.learners.imitation.self_imitation import Refreshing, SelfImitating
        from mahrl.learners.imitation.teacher import DemoActing, Teacher

        teacher = Teacher(learners) if self.transfer or self.teacher_acts else None
        auxiliaries: dict[str, Optimizer] = {"teacher": teacher} if teacher else {}
        if self.demonstrations and self.demo_actors:
            auxiliaries["demo_actors"] = DemoActing(learners, self.demonstrations, self.demo_actors)
        if self.self_imitation and self.refresh:
            auxiliaries["imitation"] = Refreshing(
                learners, self.self_imitation, self.refresh, teacher
            )
        elif self.self_imitation:
            auxiliaries["imitation"] = SelfImitating(learners, self.self_imitation)
        return auxiliaries

    def rows_at_once(self) -> int:
        batches = (each.batch for each in (self.self_imitation, self.pretraining) if each)
        replayed = self.demo_actors.actors if self.demo_actors else 0
        return max(self.envs * self.steps, replayed * self.steps, *batches)

    def learners_footprint(self, spec: Spec) -> dict[str, int]:
        if not self.self_imitation:
            return super().learners_footprint(spec)
        frame = spec.stored_frame_bytes + 4 * len(spec.agents) * self.networks(spec)[0].memory_size
        frame = 2 * frame + SNAPSHOT_BYTES if self.refresh else frame
        needs = 3 * self.self_imitation.buffer * frame  # a checkpoint copies it twice
        sizes = {"method.self_imitation.buffer": needs}
        if self.refresh:
            steps = self.refresh.steps or spec.steps or USUAL_STEPS
            sizes["method.refresh.episodes"] = 4 * self.refresh.episodes * steps * spec.frame_bytes
        return super().learners_footprint(spec) | sizes


class PPO(PPOSettings, OnPolicy):
    """Proximal policy optimisation."""

    LEARNERS = "mahrl.learners.on_policy.ppo:PPO"


class MAPPO(CentralSettings, PPO):
    """PPO with critics that read the whole team (Yu et al. 2022)."""

    shared_by: SharedBy = changed(PPO, "shared_by", "type")


class A2C(OnPolicy):
    """Synchronous advantage actor-critic."""

    LEARNERS = "mahrl.learners.on_policy.training:A2C"

    envs: Count = changed(OnPolicySettings, "envs", 12)
    steps: Count = changed(OnPolicySettings, "steps", 5)


class A3C(A3CSettings, OnPolicy):
    """Advantage actor-critic with stale gradients from many actors."""

    LEARNERS = "mahrl.learners.on_policy.training:A3C"


class ACKTR(ACKTRSettings, OnPolicy):
    """A2C with Kronecker-factored natural gradients."""

    LEARNERS = "mahrl.learners.on_policy.acktr:ACKTR"

    def check_fit(self, spec: Spec) -> None:
        super().check_fit(spec)
        self.refuse_unused(["gradient_norm"], "has no part in acktr, whose steps fisher.kl limits")
        if self.networks(spec)[0].memory_size:
            raise SettingError(
                "network", "acktr cannot factor a network with memory; a2c can train it"
            )

    def learners_footprint(self, spec: Spec) -> dict[str, int]:
        sides = (
            side + 1 for each in filter(None, self.networks(spec)) for side in each.shapes.flat
        )
        factors = 40 * len(self.groups(spec)) * sum(int(side) ** 2 for side in sides)
        return super().learners_footprint(spec) | {"method.hidden": factors}
