"""The wiring shared by the methods that train each agent by gradients."""

from abc import abstractmethod
from typing import Annotated, Any, Self

from mahrl.core.context import Context
from mahrl.core.schedule import Chance, Rate
from mahrl.core.spec import Spec
from mahrl.core.subteams import Subteam
from mahrl.domains.base import DomainSettings
from mahrl.errors import SettingError, refuse_unknown
from mahrl.learners.common.agents import AgentLearners
from mahrl.learners.common.bounds import Bounds
from mahrl.learners.common.memory import learner_bytes, model_bytes
from mahrl.learners.common.settings import AgentLearnerSettings
from mahrl.learners.common.subteams import SubteamOptimizer
from mahrl.methods.base import Method
from mahrl.optimizer import Archive, Optimizer
from mahrl.plans import Plan, Segments
from mahrl.policies.base import Policy
from mahrl.policies.scaling import ObservationScaler
from mahrl.schema import REPLACED, Count, Positive, Settings, Widths, key, section

_FOR_THE_WHOLE_TEAM = ("demonstrations", "teacher", "refresh", "team_reward")


class OwnKeys(Settings):
    hidden: Widths | None = key(None, "Its own `method.hidden`; null is the method's, as below.")
    buffer: Count | None = key(None, "Its own `method.buffer`.")
    noise: Rate | None = key(None, "Its own `method.noise`.")
    epsilon: Chance | None = key(None, "Its own `method.epsilon`.")
    temperature: Positive | None = key(None, "Its own `method.temperature`.")
    entropy: Rate | None = key(None, "Its own `method.entropy`.")
    initial_std: Positive | None = key(None, "Its own `method.initial_std`.")
    bounds: Bounds = section(Bounds, "Its own `method.bounds`.")


class GradientMethod(AgentLearnerSettings, Method):
    """A team of one candidate, which plays on through its episodes a segment at a time."""

    agents: Annotated[dict[str, OwnKeys], REPLACED] = key(
        {}, "Keys that differ for an agent or a type, by its name. An agent's win over its type's."
    )

    @abstractmethod
    def actors(self, spec: Spec) -> Policy:
        """The policy of agents that all have these keys."""

    @abstractmethod
    def learners(
        self, spec: Spec, scaler: ObservationScaler | None, context: Context
    ) -> AgentLearners: ...

    def auxiliaries(self, learners: Any) -> dict[str, Optimizer]:
        return {}

    def learners_footprint(self, spec: Spec) -> dict[str, int]:
        rows, agents = self.envs * self.steps, len(spec.agents)
        networks = self.curiosity_networks(spec)
        needs = {"method.curiosity": sum(learner_bytes(each, agents, rows) for each in networks)}
        if distance := self.distance_reward:
            learning = learner_bytes(self.distance_encoder(spec), agents, 2 * distance.batch)
            needs["method.distance_reward"] = (
                learning + 2 * distance.every * rows * spec.frame_bytes
            )
        return needs

    def _subteams(self, spec: Spec) -> list[tuple[Subteam, Self]]:
        """Each with its keys; none if all agents have the method's, and the domain's actions."""
        if not (self.agents or self.bounds.actions):
            return []
        members: dict[str, list[int]] = {}
        for agent, names in enumerate(zip(spec.agents, spec.kinds, strict=True)):
            members.setdefault(next(filter(self.agents.get, names), ""), []).append(agent)
        subteams = []
        for name, agents in members.items():
            changes: dict[str, Any] = {"agents": {}, "forward_model": None}
            bounds = self.bounds
            for keys in filter(
                None, map(self.agents.get, (spec.kinds[agents[0]], name) if name else ())
            ):
                changes, bounds = (
                    changes | _given(keys),
                    bounds.model_copy(update=_given(keys.bounds)),
                )
            spaces = tuple(bounds.narrowed(spec.agents[i], spec.action_spaces[i]) for i in agents)
            changes["bounds"] = Bounds(observations=bounds.observations)
            subteams.append((Subteam(name, spec, agents, spaces), self.model_copy(update=changes)))
        return subteams

    def divided(self, spec: Spec) -> list[tuple[Method, Spec]]:
        for name, keys in self.agents.items():
            names = dict.fromkeys([*spec.kinds, *spec.agents])
            refuse_unknown(name, names, f"agents.{name}", "no such agent or type")
            for each, value in keys:
                if value is not None and each not in type(self).model_fields:
                    raise SettingError(f"agents.{name}.{each}", f"{self.id} has no such key")
        if self.agents and self.central:
            reason = f"{self.id}'s critics read the whole team, so its agents learn in one stack"
            raise SettingError("agents", reason)
        for name in _FOR_THE_WHOLE_TEAM if self.agents or self.bounds.actions else ():
            if getattr(self, name, None):
                reason = "serves the whole team alike, so not with method.agents or bounds.actions"
                raise SettingError(name, reason)
        self.check_model(self.steps, self.warmup > 0)
        return [(own, subteam.spec) for subteam, own in self._subteams(spec)] or [(self, spec)]

    def world(self, domain: DomainSettings) -> DomainSettings:
        return self.paying(domain)

    def consult(self, spec: Spec, archive: Archive) -> None:
        if self.demonstrations:
            self.demonstrations.consult(archive)

    def plan(self, spec: Spec) -> Plan:
        return Segments(self.envs, self.steps, with_states=self.central == "state")

    def policy(self, spec: Spec) -> Policy:
        from mahrl.policies.subteams import SubteamsPolicy

        subteams = [(subteam, own.actors(subteam.spec)) for subteam, own in self._subteams(spec)]
        return SubteamsPolicy(spec, subteams) if subteams else self.actors(spec)

    def optimizers(self, spec: Spec, context: Context) -> dict[str, Optimizer]:
        from mahrl.learners.models.forward_model import ForwardModel

        parts: dict[str, Optimizer] = {
            f"{subteam.name}/{name}".lstrip("/"): SubteamOptimizer(subteam, each)
            for subteam, own in self._subteams(spec)
            for name, each in own.optimizers(subteam.spec, context).items()
        }
        replay = None
        if not parts:
            learners = self.learners(spec, scaler := self.scaler(spec), context)
            parts = {"learners": learners} | self.auxiliaries(learners) | self._bonuses(learners)
            parts, replay = parts | ({"scaler": scaler} if scaler else {}), learners.replay
        if model := self.forward_model:
            feeding = self.envs, self.warmup, None if model.buffer else replay
            learner = ForwardModel(model, spec, self.groups(spec), context, *feeding)
            return {"forward_model": learner} | parts
        return parts

    def _bonuses(self, learners: AgentLearners) -> dict[str, Optimizer]:
        from mahrl.learners.models.curiosity import Curious
        from mahrl.learners.models.distance import Distance

        parts: dict[str, Optimizer] = {}
        if self.curiosity:
            parts["curiosity"] = Curious(learners, self.curiosity)
        if self.distance_reward:
            parts["distance"] = Distance(learners, self.distance_reward)
        return parts

    def footprint(self, spec: Spec) -> dict[str, int]:
        subteams = [own.learners_footprint(subteam.spec) for subteam, own in self._subteams(spec)]
        each = subteams or [self.learners_footprint(spec)]
        return {name: sum(needs[name] for needs in each) for name in each[0]} | model_bytes(
            self, spec
        )


def _given(keys: Settings) -> dict[str, Any]:
    return {name: value for name, value in keys if value is not None}
