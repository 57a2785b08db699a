"""`HierarchicalPolicy.act`, as a graph."""

from typing import Any

import numpy as np

from mahrl.evaluation.builder import LOWEST, Builder, Given
from mahrl.evaluation.graph import BOOL, FLOAT, INT, Value
from mahrl.policies.hierarchy import HierarchicalPolicy
from mahrl.policies.inputs import standardised
from mahrl.policies.skills import FAINT_READING, ActorSkills
from mahrl.policies.traces import SEEN_DECAY, USE_DECAY
from mahrl.policies.value_skills import FAINT_GAIN, SAMPLED_TEMPERATURE, ValueSkills


def hierarchy(builder: Builder, policy: HierarchicalPolicy, given: Given) -> tuple[Value, Any]:
    """The actions and the next memory. It adds the output "options"."""
    graph, upper, lower, agents = builder.graph, policy.upper, policy.lower, len(policy.spec.agents)
    if "scaler" in given.parameters:
        scaled = standardised(given.observations, given.parameters["scaler"][0])
        given = given._replace(observations=scaled)
    seen, readings, allowed = _sensed(builder, policy, given)
    skills: _Heads | _Actors
    if isinstance(lower, ValueSkills):
        skills = _Heads(builder, lower, given)
    else:
        assert isinstance(lower, ActorSkills)
        skills = _Actors(builder, lower, given, readings)

    assert upper.network
    inputs = builder.with_ids(builder.timed(seen, upper.inputs, policy.spec), policy.roles)
    recalled = upper.network.memory_size
    if upper.traced:
        mean, past = (
            given.memory[..., recalled:][..., each]
            for each in (slice(upper.traced), slice(upper.traced, None))
        )
        mean = graph.where(
            graph.op("Equal", builder.steps, [0]), seen, mean + (1 - SEEN_DECAY) * (seen - mean)
        )
        inputs = graph.concatenate([inputs, mean, past, *skills.features()], 2)
    members = given.parameters["members"][0, upper.groups.of_agent]
    memory: Any = given.memory[..., :recalled] if recalled else None
    scores, memory = graph.run(upper.network, members, inputs, memory)
    if upper.sampling and np.any(given.parameters.get("sampled", 0)):
        scores = scores + builder.gumbel(scores) * given.parameters["sampled"][0]
    some = graph.op("ReduceMax", graph.op("Cast", allowed, to=FLOAT), [-1]) > 0
    chosen = graph.where(some, builder.best(scores, allowed), [-1])
    if upper.traced:
        taken = graph.op("Cast", _is(chosen, len(policy.options)), to=FLOAT)
        use = USE_DECAY * past[..., len(policy.options) :] + (1 - USE_DECAY) * taken
        memory = graph.concatenate([*filter(None, [memory]), mean, taken, use], 2)
    if upper.hold > 1:
        previous = graph.op("Unsqueeze", graph.input("previous_options", INT, agents), [2])
        due = graph.op("Or", builder.on_the_beat(upper.hold), previous < [0])
        chosen = graph.where(due, chosen, previous)
        memory = memory and graph.where(due, memory, given.memory)
    graph.output("options", graph.op("Squeeze", chosen, [2]), INT, agents)
    return skills.actions(chosen), memory


def _is(chosen: Value, count: int) -> Value:
    """[batch, agents, count] from [batch, agents, 1]"""
    return chosen.graph.op("Equal", chosen, np.arange(count))


def _sensed(builder: Builder, policy: HierarchicalPolicy, given: Given) -> tuple[Value, Any, Value]:
    """What selectors observe; each option's strongest reading, if any; and which are allowed."""
    graph, spec, seen, signs = (
        builder.graph,
        policy.spec,
        given.observations,
        policy.options.sign_of,
    )
    exists, readings = ~policy.lower.missing(given.parameters), None
    if spec.has_readings:
        end = len(spec.channels) * spec.skill_inputs
        channels = graph.op("Reshape", seen[..., :end], [0, 0, -1, spec.skill_inputs])
        strongest = graph.op("ReduceMax", channels, [-1], keepdims=0)
        seen = graph.concatenate([strongest, seen[..., end:]], 2) if policy.upper.pooled else seen
        readings = graph.op("Gather", strongest, signs.clip(min=0), axis=2) * (signs >= 0).astype(
            float
        )
        sensed = readings >= 0
    elif spec.skills:
        mask = graph.input("skill_mask", BOOL, len(spec.agents), len(spec.skills))
        sensed = graph.op("Or", graph.op("Gather", mask, signs.clip(min=0), axis=2), signs < 0)
    else:
        sensed = seen[..., :1] * 0 >= 0
    return seen, readings, graph.op("And", sensed, exists)


class _Actors:
    def __init__(self, builder: Builder, lower: ActorSkills, given: Given, readings: Any) -> None:
        self._graph, self._lower, self._given, self._readings = (
            builder.graph,
            lower,
            given,
            readings,
        )

    def features(self) -> list[Value]:
        graph, readings = self._graph, self._readings
        return [graph.log(1 + graph.maximum(readings, 0) / FAINT_READING)] if readings else []

    def actions(self, chosen: Value) -> Value:
        """Every option acts, and the chosen one's action is kept."""
        graph, lower, seen = self._graph, self._lower, self._given.observations
        width = lower.spec.skill_inputs
        places = lower.options.first_input[:, None] + np.arange(width)
        inputs = graph.op("Gather", seen, places, axis=2)
        if lower.focused:
            inputs = graph.where(_is(graph.op("ArgMax", inputs, axis=-1), width), inputs, -1)
        if (reads_all := lower.options.reads_all).any():
            wide = graph.op("Pad", inputs, [0] * 7 + [lower.spec.skill_width - width])
            inputs = graph.where(reads_all[:, None], graph.op("Unsqueeze", seen, [2]), wide)
        weights = lower.option_weights(self._given.parameters)[lower.sets.of_agent]
        actions = graph.tanh(graph.dense(lower.network, weights, inputs))
        kept = graph.where(graph.op("Unsqueeze", _is(chosen, len(places)), [3]), actions, 0)
        return graph.op("ReduceSum", kept, [2], keepdims=0)


class _Heads:
    def __init__(self, builder: Builder, lower: ValueSkills, given: Given) -> None:
        self._builder, self._lower, self._given, graph = builder, lower, given, builder.graph
        weights = given.parameters["skills"][0, lower.sets.of_agent]
        outputs = graph.dense(lower.network, weights, given.observations)
        rows = graph.op("Reshape", outputs, [0, 0, -1, lower.heads])
        self._q = graph.op("Transpose", rows, perm=[0, 1, 3, 2])  # [batch, agents, heads, *]
        parts = [graph.op("And", outputs[..., :1] * 0 >= 0, lower.bins.own)] * bool(
            lower.bins.own.size
        )
        parts += [graph.op("And", given.mask, lower.spec.action_mask)] if given.mask else []
        self._allowed = graph.concatenate(parts, 2)
        self._choices = list(
            map(slice, lower.bins.starts.tolist(), lower.bins.ends.tolist(), strict=True)
        )

    def features(self) -> list[Value]:
        graph, value, gain = self._builder.graph, self._q[..., :1], 0
        for each in self._choices:
            q, allowed = (
                self._q[..., 1:][..., each],
                graph.op("Unsqueeze", self._allowed[..., each], [2]),
            )
            best = graph.op("ReduceMax", graph.where(allowed, q, LOWEST), [-1])
            total, count = (graph.op("ReduceSum", graph.where(allowed, x, 0), [-1]) for x in (q, 1))
            value, gain = value + best, best - total / count + gain
        others = [0] * 5 + [len(self._lower.options) - self._lower.heads]
        features = value, graph.log(1 + gain / FAINT_GAIN)
        return [graph.op("Pad", graph.op("Squeeze", each, [3]), others) for each in features]

    def actions(self, chosen: Value) -> Value:
        builder, lower, graph, parts = self._builder, self._lower, self._builder.graph, []
        is_chosen = graph.op("Cast", _is(chosen, lower.heads), to=FLOAT)
        own = graph.op("Unsqueeze", is_chosen, [3]) * self._q[..., 1:]
        own, is_head = (
            graph.op("ReduceSum", own, [2], keepdims=0),
            graph.op("ReduceSum", is_chosen, [2]),
        )
        for i, each in enumerate(self._choices):
            q, allowed = own[..., each], self._allowed[..., each]
            if np.any(sampled := self._given.parameters.get("sampled", np.zeros(1))[0]):
                ends = (
                    graph.op("ReduceMax", graph.where(allowed, x, LOWEST), [-1]) for x in (q, -q)
                )
                q = q + builder.gumbel(q) * sum(ends) * (SAMPLED_TEMPERATURE * sampled)
            taken = builder.best(q, allowed)
            if i < lower.spec.continuous:
                parts.append(graph.op("Gather", lower.bins.levels, taken) * is_head)
            else:
                parts.append(graph.op("Cast", taken, to=FLOAT))
        actions, moves = graph.concatenate(parts, 2), lower.options.moves
        if not len(moves):
            return actions
        is_move = graph.op("Cast", _is(chosen, len(lower.options)), to=FLOAT)[..., -len(moves) :]
        return graph.op("Add", actions, graph.op("MatMul", is_move, moves))
