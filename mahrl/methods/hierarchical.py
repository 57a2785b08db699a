"""Selectors over learned skills, after MADyS (Sachdeva et al. 2021)."""

from dataclasses import replace
from typing import TYPE_CHECKING, Self

from pydantic import SerializeAsAny, model_validator

from mahrl.core.arrays import Floats
from mahrl.core.context import Context
from mahrl.core.spec import Spec
from mahrl.domains.base import DomainSettings
from mahrl.domains.skills import opaque, with_skills
from mahrl.errors import SettingError
from mahrl.groups import Groups
from mahrl.jobs import Table
from mahrl.learners.common.memory import learner_bytes
from mahrl.learners.off_policy.settings import refuse_memory
from mahrl.learners.skills.settings import SkillSettings
from mahrl.methods.base import Method, unless_bounded_box
from mahrl.methods.selectors import Both, Learned, Networked, Selector
from mahrl.networks.base import Network
from mahrl.optimizer import Archive, Optimizer
from mahrl.plans import Episodes, Plan
from mahrl.policies.inputs import standardised
from mahrl.policies.scaling import Standardiser
from mahrl.populations.settings import CoevolutionSettings, PopulationPer
from mahrl.schema import Count, Share, Widths, changed, key, part, section

if TYPE_CHECKING:
    from mahrl.policies.hierarchy import HierarchicalPolicy


class Hierarchical(CoevolutionSettings, Method):
    """Skills learn from dense rewards; selectors choose among them to earn the team's."""

    population_per: PopulationPer = changed(CoevolutionSettings, "population_per", "type")
    episodes: Count = changed(CoevolutionSettings, "episodes", 6)
    hidden: Widths = changed(CoevolutionSettings, "hidden", (16,))
    rematches: Share = changed(CoevolutionSettings, "rematches", 0.5)
    favour_spent: bool | None = key(
        None,
        "Of teams that tie, favour those that used up more skills, by leaving nothing for them to "
        "sense; null means on the rover.",
    )
    normalise_observations: bool | None = key(
        None,
        "Standardise what skills and selectors' networks see, by its running mean and deviation; "
        "null means on, except in built-in domains.",
    )
    selector: SerializeAsAny[Selector] = part("evolved", "How agents choose among the skills.")
    skills: SkillSettings = section(SkillSettings, "The skills and how they learn.")

    @model_validator(mode="after")
    def _keys_have_a_use(self) -> Self:
        if self.skills.recorded_episodes > self.episodes:
            reason = f"should be at most method.episodes, which is {self.episodes}"
            raise SettingError("skills.recorded_episodes", reason)
        selector = self.selector
        self.refuse_unused(selector.IDLES, f"has no use with {selector.id} selectors; remove it")
        if self.population_per == "team" and not selector.EVOLVES:
            raise SettingError("population_per", "should be agent or type without evolution")
        if self._all_explore and self.skills.recorded_episodes > 1:
            raise SettingError("skills.recorded_episodes", "has no use, as DQN records them all")
        return self

    @property
    def _all_explore(self) -> bool:
        return isinstance(self.selector, Learned) and not self.selector.EVOLVES

    @classmethod
    def objection(cls, spec: Spec) -> str | None:
        if not spec.skills:
            return (
                "needs skills. Have each step's infos[agent] hold skill_rewards, a reward for each "
                "skill's name, or set method.skills.rewards to my_file.py:function"
            )
        return unless_bounded_box(spec)

    def check_fit(self, spec: Spec) -> None:
        super().check_fit(spec)
        self._favours_spent(spec)
        if self.normalise_observations and spec.has_readings:
            reason = "would hide which of this domain's readings sense nothing"
            raise SettingError("normalise_observations", reason)
        if isinstance(self.selector, Learned):
            refuse_memory(self._network(spec), "DQN selectors")

    def normalises(self, spec: Spec) -> bool:
        given = self.normalise_observations
        return spec.has_units and not spec.has_readings if given is None else given

    def _favours_spent(self, spec: Spec) -> bool:
        return spec.reads_channels("favour_spent", self.favour_spent)

    def world(self, domain: DomainSettings) -> DomainSettings:
        return with_skills(opaque(domain) if self.skills.opaque else domain, self.skills.rewards)

    def consult(self, spec: Spec, archive: Archive) -> None:
        if self.skills.source is not None:
            archive.loop_state(self.skills.source)

    def _sizes(self, spec: Spec) -> tuple[int, int]:
        """Of a selector's inputs and options."""
        return self.selector.inputs(spec).size, len(spec.skills) + 4 * self.selector.offers_compass(
            spec
        )

    def _network(self, spec: Spec) -> Network:
        return self.build(self._network_inputs(spec), self._sizes(spec)[1])

    def _network_inputs(self, spec: Spec) -> int:
        selector, sizes = self.selector, self._sizes(spec)
        return selector.network_inputs(*sizes) if isinstance(selector, Networked) else sizes[0]

    def policy(self, spec: Spec) -> HierarchicalPolicy:
        from mahrl.policies.hierarchy import HierarchicalPolicy, Lower, Upper
        from mahrl.policies.options import Options

        selector, skills = self.selector, self.skills
        upper = Upper(
            selector.scores,
            self._network(spec) if isinstance(selector, Networked) else None,
            self._network_inputs(spec),
            self.groups(spec),
            selector.pools(spec),
            selector.inputs(spec),
            selector.memory_size(*self._sizes(spec)),
            selector.hold,
        )
        skill = skills.build(spec.skill_width, spec.action_size)
        lower = Lower(skill, Groups.sharing(spec, skills.shared_by), skills.focuses(spec))
        return HierarchicalPolicy(spec, Options(spec, selector.offers_compass(spec)), upper, lower)

    def plan(self, spec: Spec) -> Plan:
        skills, selector = self.skills, self.selector
        if selector.EVOLVES:
            plan = self.trials(spec, recorded=True)
        else:
            plan = Episodes(self.population, self.episodes, recorded=1, own_worlds=True)
        exploring = self.episodes if self._all_explore else skills.recorded_episodes
        explorers = isinstance(selector, Both) + skills.practice_teams
        return replace(plan, exploring=exploring, explorers=explorers)

    def optimizers(self, spec: Spec, context: Context) -> dict[str, Optimizer]:
        from mahrl.learners.off_policy.beside_evolution import SelectorLearners
        from mahrl.learners.skills.training import SkillLearners
        from mahrl.populations.coevolution import Coevolution, Migration

        selector, policy, migration = self.selector, self.policy(spec), None
        parts: dict[str, Optimizer] = {}
        scaler = Standardiser(spec, policy.lower.sets) if self.normalises(spec) else None

        def behaviour(genomes: Floats, steps: Table, agent: int) -> Floats:
            seen = steps["next_observations"]
            seen = standardised(seen, scaler.scales) if scaler else seen
            return policy.behaviour(genomes, steps | {"next_observations": seen}, agent)

        if isinstance(selector, Learned):
            parts["dqn"] = dqn = SelectorLearners(
                self, selector, selector.n_step, selector.EVOLVES, policy, scaler, context
            )
            if isinstance(selector, Both):
                migration = Migration(dqn, dqn.members, selector.sync_period)
        if selector.EVOLVES:
            network = self._network(spec)
            tie_breaker = policy.options.spent if self._favours_spent(spec) else None
            # The first generation plays with skills that have not learned yet.
            evolution = Coevolution(
                self, spec, network, behaviour, context, migration, tie_breaker, 1
            )
            parts |= {"selectors": evolution} | evolution.helpers
        parts["skills"] = SkillLearners(self.skills, spec, policy.options, scaler, context)
        return parts | ({"scaler": scaler} if scaler else {})

    def footprint(self, spec: Spec) -> dict[str, int]:
        skills, network = self.skills, self._network(spec)
        critic = skills.build(spec.skill_width + spec.action_size, 1)
        learners = len(Groups.sharing(spec, skills.shared_by)) * len(spec.skills)
        needs = {
            "method.skills.buffer": 2 * skills.buffer * spec.frame_bytes,  # a checkpoint copies it
            "method.skills.hidden, method.skills.batch": learner_bytes(
                critic, learners, skills.batch
            ),
        }
        if isinstance(self.selector, Learned):
            needs |= self.selector.replay_memory("method.selector", spec, network)
        return needs | self.population_memory(spec, network)
