"""Co-evolved selectors over learned skills, after MADyS (Sachdeva et al. 2021)."""

from typing import TYPE_CHECKING, Self

from pydantic import model_validator

from mahrl.context import Context
from mahrl.domains.base import DomainSettings
from mahrl.errors import SettingError
from mahrl.groups import Groups
from mahrl.learners.settings import SkillSettings, learner_bytes
from mahrl.methods.base import Method, unless_bounded_box
from mahrl.networks.dense import Dense
from mahrl.optimizer import Optimizer
from mahrl.plans import Episodes, Plan
from mahrl.populations.settings import CoevolutionSettings
from mahrl.schema import section
from mahrl.spec import Spec

if TYPE_CHECKING:
    from mahrl.policies.hierarchy import HierarchicalPolicy


class Hierarchical(CoevolutionSettings, Method):
    """TD3 learns skills from dense rewards; co-evolved selectors choose among them."""

    skills: SkillSettings = section(SkillSettings, "The skills and how they learn.")

    @model_validator(mode="after")
    def _record_only_what_is_played(self) -> Self:
        if self.skills.recorded_episodes > self.episodes:
            reason = f"should be at most method.episodes, which is {self.episodes}"
            raise SettingError("skills.recorded_episodes", reason)
        return self

    @classmethod
    def objection(cls, spec: Spec) -> str | None:
        if not spec.skills:
            return (
                "needs skills. Have each step's infos[agent] hold skill_rewards, a reward for each "
                "skill's name, or set method.skills.rewards to my_file.py:function"
            )
        return unless_bounded_box(spec)

    def world(self, domain: DomainSettings) -> DomainSettings:
        return domain.with_skills(self.skills.rewards)

    def _selector(self, spec: Spec) -> Dense:
        return self.network(spec.observation_size, len(spec.skills))

    def policy(self, spec: Spec) -> "HierarchicalPolicy":
        from mahrl.policies.hierarchy import HierarchicalPolicy

        skill = self.skills.network(spec.skill_inputs, spec.action_size)
        sets = Groups.sharing(spec, self.skills.shared_by)
        return HierarchicalPolicy(spec, self._selector(spec), skill, sets)

    def plan(self) -> Plan:
        teams = self.population * self.evals
        return Episodes(teams, self.episodes, self.skills.recorded_episodes, self.gamma)

    def optimizers(self, spec: Spec, context: Context) -> dict[str, Optimizer]:
        from mahrl.learners.skills import SkillLearners
        from mahrl.populations.coevolution import Coevolution

        behaviour = self.policy(spec).behaviour
        return {
            "selectors": Coevolution(self, spec, self._selector(spec), behaviour, context),
            "skills": SkillLearners(self.skills, spec, context),
        }

    def footprint(self, spec: Spec) -> dict[str, int]:
        skills = self.skills
        critic = skills.network(spec.skill_inputs + spec.action_size, 1)
        learners = len(Groups.sharing(spec, skills.shared_by)) * len(spec.skills)
        return self.population_memory(spec, self._selector(spec)) | {
            "method.skills.buffer": 2 * skills.buffer * spec.frame_bytes,  # a checkpoint copies it
            "method.skills.hidden, method.skills.batch": learner_bytes(
                critic, learners, skills.batch
            ),
        }
