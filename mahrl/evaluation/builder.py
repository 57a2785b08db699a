"""The pieces of an exported model that several policies share."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mahrl.core.arrays import Parameters
from mahrl.core.spec import Spec
from mahrl.evaluation.graph import FLOAT, INT, Graph, Value
from mahrl.policies.inputs import Inputs

LOWEST = -3e38  # the score of what is not allowed
MARGIN = 1e-7  # keeps the logarithms of uniform noise finite


class Given(NamedTuple):
    """What a policy acts on. Values are [batch, agents, *]; one with no width is None."""

    parameters: Parameters
    observations: Value
    mask: Any
    memory: Any


class Builder:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    @cached_property
    def steps(self) -> Value:
        """[batch, 1, 1]"""
        return self.graph.op("Unsqueeze", self.graph.input("step", INT), [1, 2])

    def on_the_beat(self, hold: int) -> Value:
        return self.graph.op("Equal", self.graph.op("Mod", self.steps, [hold]), [0])

    def timed(self, seen: Value, inputs: Inputs, spec: Spec) -> Value:
        if inputs.horizon is None:
            return seen
        graph, spent = self.graph, self.graph.op("Cast", self.steps, to=FLOAT) / inputs.horizon
        return graph.concatenate(
            [seen, graph.maximum(1 - spent, np.zeros((len(spec.agents), 1)))], 2
        )

    def with_ids(self, seen: Value, ids: np.ndarray) -> Value:
        """`ids` are [agents, *]."""
        return self.graph.concatenate([seen, seen[..., :1] * 0 + ids], 2) if ids.size else seen

    def best(self, scores: Value, allowed: Any) -> Value:
        return self.graph.op("ArgMax", self.graph.where(allowed, scores, LOWEST), axis=-1)

    def uniform(self, like: Value) -> Value:
        return self.graph.op("RandomUniformLike", like).clip(MARGIN, 1 - MARGIN)

    def gumbel(self, like: Value) -> Any:
        return -self.graph.log(-self.graph.log(self.uniform(like)))
