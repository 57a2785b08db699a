"""Multi-agent evolutionary reinforcement learning (Khadka et al. 2020)."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from mahrl.core.context import Context
from mahrl.core.spec import Spec
from mahrl.domains.base import DomainSettings
from mahrl.learners.common.reward_settings import RewardSettings
from mahrl.learners.off_policy.learner import Task
from mahrl.learners.off_policy.settings import ReplaySettings, refuse_memory
from mahrl.learners.off_policy.td3 import TD3Learner, TD3Settings
from mahrl.methods.base import unless_bounded
from mahrl.methods.ccea import CCEA
from mahrl.plans import Episodes
from mahrl.policies.scaling import ObservationScaler
from mahrl.populations.settings import PopulationPer
from mahrl.schema import Amount, Count, Share, changed, key, section

if TYPE_CHECKING:
    from mahrl.populations.coevolution import Migration


class TeamLearner(RewardSettings, TD3Settings, ReplaySettings):
    gamma: Share = changed(ReplaySettings, "gamma", 0.9)
    updates_per_frame: Amount = changed(ReplaySettings, "updates_per_frame", 0.005)


class MERL(CCEA):
    """Teams evolve on the team's return; a TD3 team learns from their steps, and joins them."""

    population_per: PopulationPer = changed(CCEA, "population_per", "team")
    learner: TeamLearner = section(TeamLearner, "The TD3 team, and each agent's reward for it.")
    sync_period: Count = key(2, "Generations between copies of the TD3 team into the population.")

    @classmethod
    def objection(cls, spec: Spec) -> str | None:
        return unless_bounded(spec)

    def check_fit(self, spec: Spec) -> None:
        super().check_fit(spec)
        refuse_memory(self.actor(spec), "TD3")

    def world(self, domain: DomainSettings) -> DomainSettings:
        return self.learner.paying(domain)

    def plan(self, spec: Spec) -> Episodes:
        return replace(self.trials(spec, recorded=True), explorers=1)

    def migration(
        self, spec: Spec, scaler: ObservationScaler | None, context: Context
    ) -> Migration:
        from mahrl.learners.off_policy.beside_evolution import RLActor, feeding
        from mahrl.populations.coevolution import Migration

        settings = feeding(
            self, spec, self.learner, time_feature=self.time_feature, agent_id=self.agent_id
        )
        sizes = len(self.groups(spec)), self.inputs(spec).size, spec.continuous, spec.choices
        task = Task(partial(self.observer, spec), *sizes).padded_for(spec, self.groups(spec))
        learners = RLActor(settings, spec, TD3Learner(self.learner, task, context), scaler)
        return Migration(learners, learners.members, self.sync_period)

    def footprint(self, spec: Spec) -> dict[str, int]:
        learner = self.learner.replay_memory("method.learner", spec, self.actor(spec))
        return super().footprint(spec) | learner
