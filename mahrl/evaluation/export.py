"""`mahrl export`: a team as one ONNX model. docs/trained.md lists its inputs and outputs."""

import json
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import onnx

from mahrl.core.arrays import Parameters
from mahrl.core.spec import Spec
from mahrl.errors import InputError
from mahrl.evaluation.graph import BOOL, FLOAT, INT, Graph, Value
from mahrl.methods.selectors import Learned, Networked
from mahrl.policies.actors import Actor, Noise
from mahrl.policies.base import Policy
from mahrl.policies.connected import ConnectedPolicy, remaining
from mahrl.policies.hierarchy import HierarchicalPolicy
from mahrl.policies.inputs import Inputs, standardised
from mahrl.policies.subteams import SubteamsPolicy
from mahrl.runs.team import Team

LOWEST = -3e38  # the score of what is not allowed
MARGIN = 1e-7  # keeps the logarithms of uniform noise finite


class _Given(NamedTuple):
    """What a policy acts on. Values are [batch, agents, *]; one with no width is None."""

    parameters: Parameters
    observations: Value
    mask: Any
    memory: Any


def exported(team: Team) -> onnx.ModelProto:
    spec, policy, graph = team.spec, team.method.policy(team.spec), Graph()
    agents, recalled = len(spec.agents), _memory_size(policy)
    given = _Given(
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


class _Model:
    """Each policy's `act`, as a graph. They give the actions and the next memory."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def act(self, policy: Policy, given: _Given) -> tuple[Value, Value]:
        if type(policy).__module__.startswith("mahrl.policies."):
            if isinstance(policy, Actor):
                return self._actor(policy, given)
            if isinstance(policy, ConnectedPolicy):
                return self._connected(policy, given)
            if isinstance(policy, SubteamsPolicy):
                return self._subteams(policy, given)
            if isinstance(policy, HierarchicalPolicy) and _scores_by_network(policy.upper.scores):
                return self._hierarchy(policy, given)
        raise InputError("only networks can be exported, and this team acts by other code")

    @cached_property
    def _steps(self) -> Value:
        """[batch, 1, 1]"""
        return self.graph.op("Unsqueeze", self.graph.input("step", INT), [1, 2])

    def _on_the_beat(self, hold: int) -> Value:
        return self.graph.op("Equal", self.graph.op("Mod", self._steps, [hold]), [0])

    def _timed(self, seen: Value, inputs: Inputs, spec: Spec) -> Value:
        if inputs.horizon is None:
            return seen
        graph, spent = self.graph, self.graph.op("Cast", self._steps, to=FLOAT) / inputs.horizon
        return graph.concatenate(
            [seen, graph.maximum(1 - spent, np.zeros((len(spec.agents), 1)))], 2
        )

    def _best(self, scores: Value, allowed: Value) -> Value:
        return self.graph.op("ArgMax", self.graph.where(allowed, scores, LOWEST), axis=-1)

    def _seen(self, policy: Actor, given: _Given) -> Value:
        seen = policy.inputs.scaled(given.observations, given.parameters.get("scaler", [None])[0])
        seen, ids = self._timed(seen, policy.inputs, policy.spec), policy.inputs.ids
        return self.graph.concatenate([seen, seen[..., :1] * 0 + np.eye(ids)], 2) if ids else seen

    def _actor(self, policy: Actor, given: _Given) -> tuple[Value, Value]:
        graph, spec = self.graph, policy.spec
        members = given.parameters["members"][0, policy.groups.of_agent]
        outputs, memory = graph.run(
            policy.network, members, self._seen(policy, given), given.memory
        )
        draws = policy.is_stochastic and np.any(given.parameters.get("sampled", 0))
        normal = partial(graph.op, "RandomNormalLike")
        noise = Noise(normal, self._uniform, given.parameters["sampled"][0]) if draws else None
        values, scores = policy.head(outputs, given.parameters, noise, graph)
        parts = [values] if spec.continuous else []
        if spec.options:
            mask = graph.op("And", given.mask, spec.action_mask)
            choices = (self._best(scores[..., each], mask[..., each]) for each in spec.choices)
            parts += [graph.op("Cast", each, to=FLOAT) for each in choices]
        return graph.concatenate(parts, 2), memory

    def _uniform(self, like: Value) -> Value:
        return self.graph.op("RandomUniformLike", like).clip(MARGIN, 1 - MARGIN)

    def _connected(self, policy: ConnectedPolicy, given: _Given) -> tuple[Value, Value]:
        graph, upper, settings = self.graph, policy.upper, policy.settings
        values = graph.op("Gather", given.observations, settings.places(policy.spec), axis=2)
        origin, unit = settings.frame(given.parameters.get("scaler", [None])[0])
        position, has_goal = (values - origin) / unit, given.memory[..., -1:]
        due = graph.op("Or", self._on_the_beat(settings.hold), has_goal < 1)
        change = self._actor(upper, given)[0] * settings.own_goals(policy.spec).astype(float)
        goals = graph.where(due, position + change, given.memory[..., :-1])
        inputs = graph.concatenate([self._seen(upper, given), remaining(goals, position)], 2)
        outputs = graph.dense(
            policy.lower, given.parameters["lower"][0, upper.groups.of_agent], inputs
        )
        return graph.tanh(outputs), graph.concatenate([goals, graph.maximum(has_goal, 1)], 2)

    def _subteams(self, policy: SubteamsPolicy, given: _Given) -> tuple[Value, Value]:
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
            values, memory = self.act(own, _Given(subteam.own(given.parameters), *shown))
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

    def _hierarchy(self, policy: HierarchicalPolicy, given: _Given) -> tuple[Value, Value]:
        graph, spec, upper, options = self.graph, policy.spec, policy.upper, policy.options
        if "scaler" in given.parameters:
            scaled = standardised(given.observations, given.parameters["scaler"][0])
            given = given._replace(observations=scaled)
        seen, width, agents = given.observations, spec.skill_inputs, len(spec.agents)
        if spec.has_readings:
            end = len(spec.channels) * width
            channels = graph.op("Reshape", seen[..., :end], [0, 0, -1, width])
            signs = graph.op("ReduceMax", channels, [-1], keepdims=0)
            seen = graph.concatenate([signs, seen[..., end:]], 2) if upper.pooled else seen
            sensed = signs >= 0
        else:
            sensed = graph.input("skill_mask", BOOL, agents, len(spec.skills))
        gathered = graph.op("Gather", sensed, options.sign_of.clip(min=0), axis=2)
        allowed, due, previous = graph.op("Or", gathered, options.sign_of < 0), None, None
        if upper.hold > 1:
            previous = graph.op("Unsqueeze", graph.input("previous_options", INT, agents), [2])
            due = graph.op("Or", self._on_the_beat(upper.hold), previous < [0])

        members = given.parameters["members"][0, upper.groups.of_agent]
        assert upper.network
        inputs = self._timed(seen, upper.inputs, spec)
        scores, memory = graph.run(upper.network, members, inputs, given.memory)
        memory = graph.where(due, memory, given.memory) if due and given.memory else memory
        some = graph.op("ReduceMax", graph.op("Cast", allowed, to=FLOAT), [-1]) > 0
        chosen = graph.where(some, self._best(scores, allowed), [-1])
        chosen = graph.where(due, chosen, previous) if due else chosen
        graph.output("options", graph.op("Squeeze", chosen, [2]), INT, agents)
        return self._skills(policy, given, chosen), memory

    def _skills(self, policy: HierarchicalPolicy, given: _Given, chosen: Value) -> Value:
        """Every option acts, and the chosen one's action is kept. `chosen` [batch, agents, 1]."""
        graph, lower, width = self.graph, policy.lower, policy.spec.skill_inputs
        places = policy.options.first_input[:, None] + np.arange(width)
        inputs = graph.op("Gather", given.observations, places, axis=2)
        if lower.focused:
            is_best = graph.op("Equal", graph.op("ArgMax", inputs, axis=-1), np.arange(width))
            inputs = graph.where(is_best, inputs, -1)
        if (reads_all := policy.options.reads_all).any():
            wide = graph.op("Pad", inputs, [0] * 7 + [policy.spec.skill_width - width])
            whole = graph.op("Unsqueeze", given.observations, [2])
            inputs = graph.where(reads_all[:, None], whole, wide)
        weights = policy.option_weights(given.parameters)[lower.sets.of_agent]
        actions = graph.tanh(graph.dense(lower.network, weights, inputs))
        is_chosen = graph.op("Equal", chosen, np.arange(len(places)))
        kept = graph.where(graph.op("Unsqueeze", is_chosen, [3]), actions, 0)
        return graph.op("ReduceSum", kept, [2], keepdims=0)


def _scores_by_network(scores: Any) -> bool:
    return scores.__func__ in (Networked.scores, Learned.scores)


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
