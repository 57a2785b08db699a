"""Selectors over learned skills, after MADyS (Sachdeva et al. 2021)."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self, cast

from pydantic import SerializeAsAny, ValidationError, model_validator

from mahrl.core.arrays import Floats
from mahrl.core.context import Context
from mahrl.core.problems import first_problem
from mahrl.core.spec import Spec
from mahrl.domains.base import DomainSettings
from mahrl.domains.external.settings import ExternalSettings
from mahrl.domains.skills import with_skills
from mahrl.domains.withheld import WithheldSettings
from mahrl.errors import SettingError
from mahrl.groups import Groups
from mahrl.jobs import Table
from mahrl.learners.common.memory import learner_bytes
from mahrl.learners.off_policy.settings import refuse_memory
from mahrl.learners.skills.settings import SkillSettings
from mahrl.methods.base import Method
from mahrl.methods.selectors import (
    Automatic,
    Both,
    Evolved,
    Learned,
    Networked,
    Proximal,
    Selector,
    usual_roles,
)
from mahrl.networks.base import Network
from mahrl.networks.pointer import Pointer
from mahrl.optimizer import Archive, Optimizer
from mahrl.plans import Episodes, Plan, Segments
from mahrl.policies.bins import Bins
from mahrl.policies.inputs import standardised
from mahrl.policies.scaling import Standardiser
from mahrl.policies.upper import Upper
from mahrl.populations.settings import CoevolutionSettings, PopulationPer
from mahrl.schema import Count, Share, Widths, changed, key, part, section

if TYPE_CHECKING:
    from mahrl.policies.hierarchy import HierarchicalPolicy
    from mahrl.policies.skills import Skills

FIRST_SPELL = 5  # about how many steps an option is kept to, as PPO starts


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
    selector: SerializeAsAny[Selector] = part("auto", "How agents choose among the skills.")
    skills: SkillSettings = section(SkillSettings, "The skills and how they learn.")

    @model_validator(mode="after")
    def _keys_have_a_use(self) -> Self:
        if self.skills.recorded_episodes > self.episodes:
            reason = f"should be at most method.episodes, which is {self.episodes}"
            raise SettingError("skills.recorded_episodes", reason)
        if isinstance(selector := self.selector, Automatic):
            return self
        self.refuse_unused(selector.IDLES, f"has no use with {selector.id} selectors; remove it")
        if self.population_per == "team" and not selector.EVOLVES:
            raise SettingError("population_per", "should be agent or type without evolution")
        if self._all_explore and self.skills.recorded_episodes > 1:
            raise SettingError(
                "skills.recorded_episodes", f"has no use, as {selector.id.upper()} records them all"
            )
        if self.skills.practice_teams and isinstance(selector, Proximal):
            raise SettingError("skills.practice_teams", "has no use with ppo selectors")
        return self

    @property
    def _all_explore(self) -> bool:
        return isinstance(self.selector, Learned | Proximal) and not self.selector.EVOLVES

    def suited_to(self, domain: DomainSettings, spec: Spec, frames: int | None) -> Self:
        given, selector = self.given_keys(), self.selector
        keys: dict[str, Any] = selector.given_keys() | {"id": selector.id}
        if isinstance(selector, Automatic):
            usual = self._usual_selector(domain.usual_selector if spec.has_readings else "ppo")
            keys["id"] = "ppo" if usual == "ppo" else "evolved"
            if usual == "comparing":
                keys = {"compares": True, "roles": usual_roles(spec)} | keys
        if is_ppo := keys["id"] != "evolved" and isinstance(selector, Proximal):
            keys, given = selector.suited_to(spec, frames) | keys, {"hidden": (64, 64)} | given
        try:
            skills = self.skills.suited_to(spec, prefers_actors=spec.has_readings or not is_ppo)
        except ValidationError as error:
            problem = first_problem(error)
            raise SettingError(f"skills.{problem.key}", problem.reason) from None
        return self.model_validate(given | {"selector": keys, "skills": skills})

    def _usual_selector(self, the_domains: str) -> str:
        """A key that only one kind of selector has asks for that kind."""
        if self.selector.given_keys().keys() - Evolved.model_fields:
            return "ppo"
        of_evolution = self.given_keys().keys() & Proximal.IDLES or self.population_per == "team"
        of_teams = self.skills.given_keys().keys() & {"recorded_episodes", "practice_teams"}
        return "evolved" if of_evolution or of_teams else the_domains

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
        return (
            (spec.has_units or spec.sees_bytes) and not spec.has_readings
            if given is None
            else given
        )

    def _favours_spent(self, spec: Spec) -> bool:
        return spec.reads_channels("favour_spent", self.favour_spent)

    def world(self, domain: DomainSettings) -> DomainSettings:
        skills = self.skills
        if isinstance(domain, ExternalSettings):
            return domain.with_skills(skills.rewards, skills.given)
        if skills.opaque or not skills.given:
            domain = cast(DomainSettings, WithheldSettings(domain, skills.opaque, skills.given))
        return with_skills(domain, skills.rewards)

    def consult(self, spec: Spec, archive: Archive) -> None:
        if self.skills.source is not None:
            archive.loop_state(self.skills.source)

    def _lower(self, spec: Spec) -> Skills:
        from mahrl.policies.options import Options
        from mahrl.policies.skills import ActorSkills
        from mahrl.policies.value_skills import ValueSkills

        skills, sets = self.skills, Groups.sharing(spec, self.skills.shared_by)
        options = Options(spec, self.selector.offers_compass(spec), skills.more_options(spec))
        if skills.learner == "dqn":
            return ValueSkills(spec, options, skills.network(spec), sets, Bins(spec, skills.bins))
        return ActorSkills(spec, options, skills.network(spec), sets, skills.focuses(spec))

    def _upper(self, spec: Spec) -> Upper:
        selector, skills = self.selector, self.skills
        options = (
            len(spec.skills) + len(skills.more_options(spec)) + 4 * selector.offers_compass(spec)
        )
        inputs, learns = selector.inputs(spec), isinstance(selector, Proximal)
        width, traced, network_inputs = inputs.size, 0, inputs.size
        network: Network | None = None
        if isinstance(selector, Networked) and selector.compares:
            traced = spec.pooled_size if selector.pools(spec) else spec.observation_size
            context = inputs.size + traced
            # A learner starts out keeping to an option for a few choices, or it would get nowhere.
            priors = (math.log(options * FIRST_SPELL / selector.hold), 0.0, *skills.priors(spec))
            inner = self.build(context, options + len(priors))
            network = Pointer(inner, context, options, tuple(each * learns for each in priors))
            width = network_inputs = context + len(priors) * options
            if selector.network_inputs(width, options) != width:
                raise SettingError("selector.compares", "needs the network to read view.inputs")
        elif isinstance(selector, Networked):
            network = self.build(network_inputs := selector.network_inputs(width, options), options)
        return Upper(
            selector.scores,
            network,
            network_inputs,
            self.groups(spec),
            selector.pools(spec),
            inputs,
            width,
            traced,
            selector.memory_size(width, options),
            selector.hold,
            selector.sampling(spec) if isinstance(selector, Proximal) else None,
        )

    def _network(self, spec: Spec) -> Network:
        return self._upper(spec).network or self.build(1, 1)

    def policy(self, spec: Spec) -> HierarchicalPolicy:
        from mahrl.policies.hierarchy import HierarchicalPolicy
        from mahrl.policies.scripts import Scripts

        lower, functions = self._lower(spec), self.skills.scripts
        scripts = Scripts(spec, lower.options.names, functions) if functions else None
        return HierarchicalPolicy(spec, self._upper(spec), lower, scripts)

    def plan(self, spec: Spec) -> Plan:
        skills, selector = self.skills, self.selector
        if isinstance(selector, Proximal):
            return Segments(selector.envs, selector.steps)
        if selector.EVOLVES:
            plan = self.trials(spec, recorded=True)
        else:
            plan = Episodes(self.population, self.episodes, recorded=1, own_worlds=True)
        exploring = self.episodes if self._all_explore else skills.recorded_episodes
        explorers = isinstance(selector, Both) + skills.practice_teams
        return replace(plan, exploring=exploring, explorers=explorers)

    def optimizers(self, spec: Spec, context: Context) -> dict[str, Optimizer]:
        from mahrl.learners.off_policy.beside_evolution import SelectorLearners
        from mahrl.learners.selectors.ppo import SelectorPPO
        from mahrl.learners.skills.actors import ActorSkillLearners
        from mahrl.learners.skills.values import ValueSkillLearners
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
        if isinstance(selector, Proximal):
            sharers = self.sharers(spec)
            parts["ppo"] = SelectorPPO(selector, sharers, self.hidden, policy, scaler, context)
        learners = ValueSkillLearners if self.skills.learner == "dqn" else ActorSkillLearners
        parts["skills"] = learners(self.skills, policy.lower, scaler, context)
        return parts | ({"scaler": scaler} if scaler else {})

    def footprint(self, spec: Spec) -> dict[str, int]:
        skills, network = self.skills, self._network(spec)
        learners, critic = len(Groups.sharing(spec, skills.shared_by)), skills.network(spec)
        if skills.learner != "dqn":
            critic = skills.build(spec.skill_width + spec.action_size, 1)
            learners *= len(spec.skills)
        needs = {
            "method.skills.buffer": 2 * skills.buffer * spec.frame_bytes,  # a checkpoint copies it
            "method.skills.hidden, method.skills.batch": learner_bytes(
                critic, learners, skills.batch
            ),
        }
        if isinstance(self.selector, Learned):
            needs |= self.selector.replay_memory("method.selector", spec, network)
        return needs | self.population_memory(spec, network)
