"""Co-evolved selectors over learned skills, after MADyS (Sachdeva et al. 2021)."""

from typing import TYPE_CHECKING, Self

from numpy.random import Generator
from pydantic import model_validator

from mahrl.errors import SettingError
from mahrl.learners.settings import SkillSettings
from mahrl.methods.base import Method, Plan
from mahrl.networks.dense import Dense
from mahrl.optimizer import Optimizer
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

    def _selector(self, spec: Spec) -> Dense:
        return self.network(spec, len(spec.skills))

    def policy(self, spec: Spec) -> "HierarchicalPolicy":
        from mahrl.policies.hierarchy import HierarchicalPolicy

        skill = self.skills.actor(spec.skill_inputs, spec.action_size)
        return HierarchicalPolicy(spec, self._selector(spec), skill, self.skills.sets(spec)[1])

    def plan(self) -> Plan:
        teams, skills = self.population * self.evals, self.skills
        return Plan(teams, self.episodes, skills.recorded_episodes, skills.noise, self.gamma)

    def optimizers(self, spec: Spec, rng: Generator, device: str) -> dict[str, Optimizer]:
        from mahrl.learners.skills import SkillLearners
        from mahrl.populations.coevolution import Coevolution

        behaviour = self.policy(spec).behaviour
        return {
            "selectors": Coevolution(self, spec, self._selector(spec), behaviour, rng),
            "skills": SkillLearners(self.skills, spec, rng, device),
        }

    def memory(self, spec: Spec) -> dict[str, int]:
        return self.population_memory(spec, self._selector(spec)) | self.skills.memory(spec)
