"""Connected policies (Berseth et al. 2019): an upper policy learns through a lower one."""

from typing import TYPE_CHECKING

import numpy as np

from mahrl import registry
from mahrl.core.arrays import Array, Flags, Metrics, Parameters
from mahrl.core.context import Context
from mahrl.core.spec import Spec
from mahrl.jobs import Result, Table
from mahrl.learners.off_policy.learner import Batch, OffPolicyLearner, Task, unstacked
from mahrl.learners.off_policy.training import OffPolicyLearners
from mahrl.policies.connected import remaining
from mahrl.policies.connected_settings import Connected
from mahrl.policies.scaling import ObservationScaler, Standardiser

if TYPE_CHECKING:
    from mahrl.learners.off_policy.method import OffPolicy

LOWER = "lower_"  # what the names of its weights and metrics start with
LEAST_SAMPLES = 1000  # frames that a scaler measures before it is frozen


class ConnectedLearners(OffPolicyLearners):
    """Provides "lower" too. A held goal is one n-step transition, from the step that set it.

    The lower policy learns by TD3 from the same replay, with a goal drawn afresh for each row.
    """

    SAVED = OffPolicyLearners.SAVED | {"lower": "lower", "lower_updates": "_lower_updates"}

    def __init__(
        self,
        settings: OffPolicy,
        connected: Connected,
        spec: Spec,
        task: Task,
        scaler: ObservationScaler | None,
        context: Context,
    ) -> None:
        self._connected, goals = connected, len(connected.places(spec))
        self._own_goals = own = connected.own_goals(spec)[settings.groups(spec).members[:, 0]]
        below = task._replace(build=connected.build, inputs=task.inputs + goals)
        if task.padded_inputs is not None:
            below = below._replace(padded_inputs=task.padded_inputs + (~own).sum(axis=1))
        td3 = registry.find("method", "td3")
        self.lower: OffPolicyLearner = td3.LEARNER(td3(id="td3"), below, context)
        above = task._replace(goals=goals, own_goals=own, lower=self.lower.actor)
        held = settings.model_copy(update={"n_step": settings.n_step * connected.hold})
        super().__init__(held, spec, settings.LEARNER(settings, above, context), scaler)
        self._lower_updates, self._lower_metrics = 0, list[Metrics]()

    def tell(self, result: Result) -> None:
        """Running statistics would shift what the lower policy sees, after it has learned."""
        if isinstance(self.scaler, Standardiser):
            self.scaler.frozen = self._frames >= max(self.settings.warmup, LEAST_SAMPLES)
        super().tell(result)

    def champion(self) -> Parameters:
        return super().champion() | {"lower": self.lower.copy_of("actors")}

    def _decided(self, streams: Table) -> Flags:
        due: Flags = streams["acted"] & ((streams["next_times"] - 1) % self._connected.hold == 0)
        return due

    def update(self) -> None:
        connected, since, report = self._connected, self._frames - self.settings.warmup, None
        due = int(connected.pretraining + connected.updates_per_frame * since)
        while self._frames and since >= 0 and self._lower_updates < due:
            report = self.lower.learn([self._with_drawn_goals()])
            self._lower_updates += 1
        names = self.groups.names, "the lower policy of", "method.connected"
        self._lower_metrics = self.lower.review(report, *names) if report else []
        super().update()

    def _with_drawn_goals(self) -> Batch:
        """A step's reward is how much nearer it came."""
        rng, connected, size = self.context.rng, self._connected, self.settings.batch
        rows = rng.integers(len(self.replay.ring), size=(len(self.groups), size))

        def column(name: str) -> Array:
            return self.replay.take(name, rows)[:, None]

        before, after, times = map(column, ("observations", "next_observations", "next_times"))
        moved = connected.position(after, self.scales()) - connected.position(before, self.scales())
        # A random length too, or hardly any goal would be near.
        goals = (rng.uniform(-1, 1, moved.shape) * rng.random((*times.shape, 1))).astype(np.float32)
        goals *= self._own_goals[:, None, None]
        left, no_mask = remaining(goals, moved), column("action_mask")
        lengths = [np.linalg.norm(each, axis=3, keepdims=True) for each in (goals, left)]
        arrays = (
            np.concatenate([self.inputs(before, times - 1, rows), goals], axis=3),
            no_mask,
            column("actions"),
            lengths[0] - lengths[1],
            ~column("terminated")[..., None] * np.float32(connected.gamma),
            np.concatenate([self.inputs(after, times, rows), left], axis=3),
            no_mask,
            column("acted")[..., None] / np.float32(size),
            rng.standard_normal((*times.shape, self.spec.continuous), np.float32),
        )
        return unstacked(Batch, tuple(each.swapaxes(0, 1) for each in arrays), self.context.device)[
            0
        ]

    def metrics(self) -> Metrics:
        return super().metrics() | self.by_group(self._lower_metrics, LOWER)

    def learned(self) -> Parameters:
        return super().learned() | {LOWER + k: v for k, v in self.lower.learned().items()}

    def set_learned(self, learned: Parameters) -> None:
        super().set_learned(learned)
        self.lower.set_learned({name: learned[LOWER + name] for name in self.lower.tensors})
