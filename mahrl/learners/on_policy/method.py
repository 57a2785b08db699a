"""What PPO, A2C, A3C and ACKTR share. They take every action space."""

from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

from mahrl.core.context import Context
from mahrl.core.schedule import Rate
from mahrl.core.spec import USUAL_STEPS, Spec
from mahrl.domains.base import DomainSettings
from mahrl.errors import SettingError
from mahrl.learners.imitation.pretrained import pretrained_teacher
from mahrl.learners.imitation.settings import ImitationSettings
from mahrl.optimizer import Archive, Optimizer
from mahrl.plans import Plan, Segments
from mahrl.policies.base import Policy
from mahrl.policies.scaling import ObservationScaler
from mahrl.schema import Positive, Share, key

if TYPE_CHECKING:
    from mahrl.learners.on_policy.a2c import A2CLearner
    from mahrl.learners.on_policy.training import OnPolicyLearners

SNAPSHOT_BYTES = 4096  # a guess, for the check on memory


class OnPolicy(ImitationSettings):
    LEARNER: ClassVar[type[A2CLearner]]

    rate: Rate = key(7e-4, "The learning rate.")
    gae_lambda: Share = key(1.0, "Lambda of the generalised advantage; 1 gives n-step returns.")
    gradient_norm: Positive | None = key(None, "A learner's gradient is clipped to this length.")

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
    ) -> OnPolicyLearners:
        from mahrl.learners.on_policy.training import OnPolicyLearners

        return OnPolicyLearners(self, self.LEARNER(self, spec, context), scaler)

    def auxiliaries(self, learners: OnPolicyLearners) -> dict[str, Optimizer]:
        from mahrl.learners.imitation.lider import Refreshing
        from mahrl.learners.imitation.self_imitation import SelfImitating
        from mahrl.learners.imitation.teacher import DemoActing, Teacher

        teacher = Teacher(learners) if self.transfer or self.teacher_acts else None
        auxiliaries: dict[str, Optimizer] = {"teacher": teacher} if teacher else {}
        if self.demo_actors:
            auxiliaries["demo_actors"] = DemoActing(learners, self.demo_actors)
        if self.refresh:
            auxiliaries["imitation"] = Refreshing(learners, teacher)
        elif self.self_imitation:
            auxiliaries["imitation"] = SelfImitating(learners)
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
