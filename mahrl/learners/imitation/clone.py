"""Behaviour cloning, as a run of its own."""

from mahrl.core.context import Context
from mahrl.core.spec import Spec
from mahrl.learners.common.agents import AgentLearners
from mahrl.learners.common.reward_settings import Demonstrations
from mahrl.learners.imitation.settings import Pretraining
from mahrl.learners.on_policy.settings import ActorCriticMethod
from mahrl.plans import Episodes, Plan
from mahrl.policies.scaling import ObservationScaler
from mahrl.schema import Count, key, section


class CloningSettings(Pretraining):
    updates: Count = key(100, "Adam steps in each generation.")


class Clone(ActorCriticMethod):
    """Fits an actor-critic to demonstrations. Its run can be another's `teacher`."""

    READ_DEMONSTRATIONS = ("pretraining",)

    demonstrations: Demonstrations = key(..., "What it imitates.")
    pretraining: CloningSettings = section(CloningSettings, "How.")
    envs: Count = key(1, "Episodes played in each generation, only to show progress.")
    steps: Count = key(20, "With memory, the frames in a row that it learns from.")

    def check_fit(self, spec: Spec) -> None:
        super().check_fit(spec)
        loss, unused = self.pretraining.loss, ("curiosity", "distance_reward")
        reason = "has no part in clone, which learns nothing from its own play"
        self.refuse_unused([*unused, "warmup", "forward_model"], reason)
        if not self.networks(spec)[0].memory_size:
            self.refuse_unused(["steps"], "applies only to a network with memory")
        self.pretraining.check_memory(self.networks(spec)[0])
        if loss != "actor_critic":
            self.refuse_unused(["entropy"], "applies only with pretraining.loss: actor_critic")
        if loss == "actions":
            unused_here = [*_FOR_VALUES, *["normalise_rewards"] * bool(self.normalise_rewards)]
            self.refuse_unused(unused_here, "has no part with pretraining.loss: actions")

    def plan(self, spec: Spec) -> Plan:
        return Episodes(teams=1, episodes=self.envs)

    def learners(
        self, spec: Spec, scaler: ObservationScaler | None, context: Context
    ) -> AgentLearners:
        from mahrl.learners.imitation.cloning import Cloning

        return Cloning(self, self.pretraining, spec, scaler, context)

    def rows_at_once(self) -> int:
        return self.pretraining.batch


_FOR_VALUES = (
    *("gamma", "value_weight", "transformed_bellman"),
    *("reward_mode", "reward_bonus", "reward_weight", "dense_rewards"),
)
