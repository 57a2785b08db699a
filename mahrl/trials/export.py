"""`mahrl export`: a team as one ONNX model. docs/trained.md lists its inputs and outputs."""

import json
from typing import Any

import numpy as np
import onnx

from mahrl.errors import InputError
from mahrl.methods.selectors import Learned, Networked
from mahrl.policies.actors import Actor, SamplingActor
from mahrl.policies.connected import ConnectedPolicy
from mahrl.policies.hierarchy import HierarchicalPolicy
from mahrl.policies.inputs import NORMALISED_LIMIT, Inputs
from mahrl.policies.squads import SquadsPolicy
from mahrl.runs.team import Team
from mahrl.spec import Spec
from mahrl.trials.graph import BOOL, FLOAT, INT, Graph, Value

LOWEST = -3e38  # the score of what is not allowed


def exported(team: Team) -> onnx.ModelProto:
    spec, policy = team.spec, team.method.policy(team.spec)
    model = _Model(team)
    try:
        if isinstance(policy, Actor) and type(policy).__module__.startswith("mahrl.policies."):
            actions = model.actor(policy)
        elif type(policy) is HierarchicalPolicy and _scores_by_network(policy.upper.scores):
            actions = model.hierarchy(policy)
        elif isinstance(policy, ConnectedPolicy | SquadsPolicy):
            raise InputError(
                "a team with method.connected, agents or bounds.actions has no ONNX form"
            )
        else:
            raise InputError("only networks can be exported, and this team acts by other code")
    except (TypeError, AttributeError) as error:
        raise InputError(f"method.network: {error}") from None
    model.graph.output(
        "actions", _in_env_units(actions, spec), FLOAT, len(spec.agents), spec.action_size
    )
    notes = {"agents": spec.agents, "options": policy.option_names}
    return model.graph.model({name: json.dumps(value) for name, value in notes.items()})


def _scores_by_network(scores: Any) -> bool:
    return scores.__func__ in (Networked.scores, Learned.scores)


class _Model:
    def __init__(self, team: Team) -> None:
        self.graph, self._spec, self._parameters = Graph(), team.spec, team.parameters
        self._agents, self._step = len(team.spec.agents), None
        self._observations = self.graph.input(
            "observations", FLOAT, self._agents, team.spec.observation_size
        )

    def _steps(self) -> Value:
        """[batch, 1, 1]"""
        step = self._step = self._step or self.graph.input("step", INT)  # type: ignore[assignment]
        return self.graph.op("Unsqueeze", step, [1, 2])

    def _timed(self, seen: Value, inputs: Inputs) -> Value:
        if inputs.horizon is None:
            return seen
        graph, spent = self.graph, self.graph.op("Cast", self._steps(), to=FLOAT) / inputs.horizon
        return graph.concatenate([seen, graph.maximum(1 - spent, np.zeros((self._agents, 1)))], 2)

    def _run(self, network: Any, members: Any, inputs: Value, due: Value | None = None) -> Value:
        graph, shape = self.graph, (self._agents, network.memory_size)
        memory = graph.input("memory", FLOAT, *shape) if network.memory_size else None
        outputs, following = graph.run(network, members, inputs, memory)
        if memory:
            graph.output(
                "next_memory",
                graph.where(due, following, memory) if due else following,
                FLOAT,
                *shape,
            )
        return outputs

    def _best(self, scores: Value, allowed: Value) -> Value:
        return self.graph.op("ArgMax", self.graph.where(allowed, scores, LOWEST), axis=-1)

    def actor(self, policy: Actor) -> Value:
        graph, spec, seen = self.graph, self._spec, self._observations
        if "scaler" in self._parameters:
            mean, scale = self._parameters["scaler"][0]
            seen = graph.op("Clip", (seen - mean) * scale, -NORMALISED_LIMIT, NORMALISED_LIMIT)
        elif policy.inputs.scale != 1:
            seen = seen * policy.inputs.scale
        members = self._parameters["members"][0, policy.groups.of_agent]
        outputs = self._run(policy.network, members, self._timed(seen, policy.inputs))
        parts, scores = [], outputs[..., spec.continuous :]
        if spec.continuous:
            values, squashed = (
                outputs[..., : spec.continuous],
                spec.bounded and not isinstance(policy, SamplingActor),
            )
            parts.append(graph.tanh(values) if squashed else values)
        if spec.options:
            mask = graph.op(
                "And",
                graph.input("action_mask", BOOL, self._agents, spec.options),
                spec.action_mask,
            )
            choices = (self._best(scores[..., each], mask[..., each]) for each in spec.choices)
            parts += [graph.op("Cast", each, to=FLOAT) for each in choices]
        return graph.concatenate(parts, 2)

    def hierarchy(self, policy: HierarchicalPolicy) -> Value:
        graph, spec, upper, options = self.graph, self._spec, policy.upper, policy.options
        seen, width = self._observations, spec.skill_inputs
        if spec.has_readings:
            end = len(spec.channels) * width
            channels = graph.op("Reshape", seen[..., :end], [0, 0, -1, width])
            signs = graph.op("ReduceMax", channels, [-1], keepdims=0)
            seen = graph.concatenate([signs, seen[..., end:]], 2) if upper.pooled else seen
            sensed = signs >= 0
        else:
            sensed = graph.input("skill_mask", BOOL, self._agents, len(spec.skills))
        gathered = graph.op("Gather", sensed, options.sign_of.clip(min=0), axis=2)
        allowed, due, previous = graph.op("Or", gathered, options.sign_of < 0), None, None
        if upper.hold > 1:
            previous = graph.op(
                "Unsqueeze", graph.input("previous_options", INT, self._agents), [2]
            )
            on_the_beat = graph.op("Equal", graph.op("Mod", self._steps(), [upper.hold]), [0])
            due = graph.op("Or", on_the_beat, previous < [0])

        members = self._parameters["members"][0, upper.groups.of_agent]
        scores = self._run(upper.network, members, self._timed(seen, upper.inputs), due)
        some = graph.op("ReduceMax", graph.op("Cast", allowed, to=FLOAT), [-1]) > 0
        chosen = graph.where(some, self._best(scores, allowed), [-1])
        chosen = graph.where(due, chosen, previous) if due else chosen
        graph.output("options", graph.op("Squeeze", chosen, [2]), INT, self._agents)
        return self._skills(policy, chosen)

    def _skills(self, policy: HierarchicalPolicy, chosen: Value) -> Value:
        """Every option acts, and the chosen one's action is kept. `chosen` [batch, agents, 1]."""
        graph, lower, width = self.graph, policy.lower, self._spec.skill_inputs
        places = policy.options.first_input[:, None] + np.arange(width)
        inputs = graph.op("Gather", self._observations, places, axis=2)
        if lower.focused:
            is_best = graph.op("Equal", graph.op("ArgMax", inputs, axis=-1), np.arange(width))
            inputs = graph.where(is_best, inputs, -1)
        weights = policy.option_weights(self._parameters)[lower.sets.of_agent]
        actions = graph.tanh(graph.dense(lower.network, weights, inputs))
        is_chosen = graph.op("Equal", chosen, np.arange(len(places)))
        kept = graph.where(graph.op("Unsqueeze", is_chosen, [3]), actions, 0)
        return graph.op("ReduceSum", kept, [2], keepdims=0)


def _in_env_units(actions: Value, spec: Spec) -> Value:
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
    graph = actions.graph
    values: Value = graph.minimum(graph.maximum(middle + half * actions, low), high)
    return graph.where(whole, graph.op("Round", values), values) if whole.any() else values
