"""`mahrl export`: a team as one ONNX model. docs/trained.md lists its inputs and outputs."""

import json
from functools import partial
from typing import Any

import numpy as np
import onnx

from mahrl.core.spec import Spec
from mahrl.errors import InputError
from mahrl.evaluation.builder import Builder, Given
from mahrl.evaluation.graph import BOOL, FLOAT, Graph, Value
from mahrl.evaluation.hierarchy_graph import hierarchy
from mahrl.methods.selectors import Learned, Networked
from mahrl.policies.actors import Actor, Noise
from mahrl.policies.base import Policy
from mahrl.policies.connected import ConnectedPolicy, remaining
from mahrl.policies.hierarchy import HierarchicalPolicy
from mahrl.policies.subteams import SubteamsPolicy
from mahrl.runs.team import Team


def exported(team: Team) -> onnx.ModelProto:
    spec, policy, graph = team.spec, team.method.policy(team.spec), Graph()
    agents, recalled = len(spec.agents), _memory_size(policy)
    given = Given(
        team.parameters,
        graph.input("observations", FLOAT, agents, spec.observation_size),
        graph.input("action_mask", BOOL, agents, spec.options) if spec.options else None,
        graph.input("memory", FLOAT, agents, recalled) if recalled else None,
    )
    try:
        actions, memory = _Model(graph).act(policy, given)
    except (TypeError, AttributeError) as error:
        raise InputError(f"method.network: {error}") from None
    if recalled:
        graph.output("next_memory", memory, FLOAT, agents, recalled)
    graph.output("actions", _in_env_units(actions, spec), FLOAT, agents, spec.action_size)
    notes = {"agents": spec.agents, "options": policy.option_names}
    return graph.model({name: json.dumps(value) for name, value in notes.items()})


def _memory_size(policy: Policy) -> int:
    """A teacher's is not needed."""
    return policy.network.memory_size if isinstance(policy, Actor) else policy.memory_size


class _Model(Builder):
    """Each policy's `act`, as a graph. They give the actions and the next memory."""

    def act(self, policy: Policy, given: Given) -> tuple[Value, Value]:
        if type(policy).__module__.startswith("mahrl.policies."):
            if isinstance(policy, Actor):
                return self._actor(policy, given)
            if isinstance(policy, ConnectedPolicy):
                return self._connected(policy, given)
            if isinstance(policy, SubteamsPolicy):
                return self._subteams(policy, given)
            if isinstance(policy, HierarchicalPolicy) and _is_all_networks(policy):
                return hierarchy(self, policy, given)
        raise InputError("only networks can be exported, and this team acts by other code")

    def _seen(self, policy: Actor, given: Given) -> Value:
        seen = policy.inputs.scaled(given.observations, given.parameters.get("scaler", [None])[0])
        return self.with_ids(
            self.timed(seen, policy.inputs, policy.spec), np.eye(policy.inputs.ids)
        )

    def _actor(self, policy: Actor, given: Given) -> tuple[Value, Value]:
        graph, spec = self.graph, policy.spec
        members = given.parameters["members"][0, policy.groups.of_agent]
        outputs, memory = graph.run(
            policy.network, members, self._seen(policy, given), given.memory
        )
        draws = policy.is_stochastic and np.any(given.parameters.get("sampled", 0))
        normal = partial(graph.op, "RandomNormalLike")
        noise = Noise(normal, self.uniform, given.parameters["sampled"][0]) if draws else None
        values, scores = policy.head(outputs, given.parameters, noise, graph)
        parts = [values] if spec.continuous else []
        if spec.options:
            mask = graph.op("And", given.mask, spec.action_mask)
            choices = (self.best(scores[..., each], mask[..., each]) for each in spec.choices)
            parts += [graph.op("Cast", each, to=FLOAT) for each in choices]
        return graph.concatenate(parts, 2), memory

    def _connected(self, policy: ConnectedPolicy, given: Given) -> tuple[Value, Value]:
        graph, upper, settings = self.graph, policy.upper, policy.settings
        values = graph.op("Gather", given.observations, settings.places(policy.spec), axis=2)
        origin, unit = settings.frame(given.parameters.get("scaler", [None])[0])
        position, has_goal = (values - origin) / unit, given.memory[..., -1:]
        due = graph.op("Or", self.on_the_beat(settings.hold), has_goal < 1)
        change = self._actor(upper, given)[0] * settings.own_goals(policy.spec).astype(float)
        goals = graph.where(due, position + change, given.memory[..., :-1])
        inputs = graph.concatenate([self._seen(upper, given), remaining(goals, position)], 2)
        outputs = graph.dense(
            policy.lower, given.parameters["lower"][0, upper.groups.of_agent], inputs
        )
        return graph.tanh(outputs), graph.concatenate([goals, graph.maximum(has_goal, 1)], 2)

    def _subteams(self, policy: SubteamsPolicy, given: Given) -> tuple[Value, Value]:
        graph, spec, actions, memories = self.graph, policy.spec, [], []
        for subteam, own in policy.subteams:
            seen, mask, memory = (
                each and graph.op("Gather", each, subteam.agents, axis=1) for each in given[1:]
            )
            mask = subteam.option_places and graph.op("Gather", mask, subteam.option_places, axis=2)
            shown = (
                seen[..., : subteam.spec.observation_size],
                mask,
                memory and memory[..., : own.memory_size],
            )
            values, memory = self.act(own, Given(subteam.own(given.parameters), *shown))
            values = subteam.in_the_domains_units(values)
            actions.append(
                graph.op("MatMul", values, np.eye(spec.action_size)[subteam.action_places])
            )
            memories.append(
                memory and graph.op("MatMul", memory, np.eye(own.memory_size, policy.memory_size))
            )
        order = np.argsort([agent for subteam, _ in policy.subteams for agent in subteam.agents])
        whole, recalled = (
            each[0] and graph.op("Gather", graph.concatenate(each, 1), order, axis=1)
            for each in (actions, memories)
        )
        return whole, recalled


def _is_all_networks(policy: HierarchicalPolicy) -> bool:
    scores: Any = policy.upper.scores
    return scores.__func__ in (Networked.scores, Learned.scores) and not policy.scripts


def _in_env_units(actions: Value, spec: Spec) -> Any:
    """As `Space.action` does, for all agents at once. Padding comes out as 0."""
    middle, half, low, high = table = np.zeros((4, len(spec.agents), spec.action_size))
    whole = np.zeros((len(spec.agents), 1), bool)
    for agent, space in enumerate(spec.action_spaces):
        if space.kind == "Box":
            table[:, agent, : space.continuous], whole[agent] = (
                space.scale,
                "float" not in space.dtype,
            )
        for i, (start, size) in enumerate(zip(space.starts, space.sizes, strict=True)):
            table[:, agent, spec.continuous + i] = start, 1, start, start + size - 1
    graph, values = actions.graph, (actions * half + middle).clip(low, high)
    return graph.where(whole, graph.op("Round", values), values) if whole.any() else values
