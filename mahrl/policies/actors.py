"""Each agent's network maps its observation straight to an action.

A network's outputs are the continuous values, then a score for each option of each choice.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mahrl.core.arrays import Floats, Ints, Parameters
from mahrl.core.observations import ObservationBatch
from mahrl.core.spec import Spec
from mahrl.groups import Groups
from mahrl.jobs import Job, Table
from mahrl.networks.base import Network
from mahrl.networks.routed import Running
from mahrl.policies import acting
from mahrl.policies.base import LOG_STD_RANGE, Policy
from mahrl.policies.inputs import Inputs

NOBODY, EVERYBODY = np.zeros((1, 1), np.float32), np.ones((1, 1), np.float32)

Heads = tuple[Any, Any]


class Noise(NamedTuple):
    """Draws values of the shape of what it is given."""

    normal: Callable[[Any], Any]
    uniform: Callable[[Any], Any]
    sampled: Floats  # [agents, 1] 1 for those that draw their actions


class Actor(Policy):
    """Takes the best options, and the continuous outputs through tanh if actions are bounded.

    Parameters: "members" [teams, groups, size]; optionally "scaler" [1, 2, agents, *]. To explore:
    "noise" [1], Gaussian on continuous values; "epsilon" [1], the chance of a random choice;
    "warmup", for nothing but random actions.
    """

    SQUASHES = True  # `head` only takes tanh of continuous outputs, which the kernel can do itself

    def __init__(self, spec: Spec, network: Network, groups: Groups, inputs: Inputs) -> None:
        super().__init__(spec)
        self.network, self.groups, self.inputs = network, groups, inputs
        self.memory_size = network.memory_size
        self._direct = self.SQUASHES and spec.bounded and not spec.options

    def start(self, job: Job) -> None:
        super().start(job)
        self._parameters, self._explores = job.parameters, bool(self.noise.any())
        # [agents, 1] 1 for those that draw their actions, if it is stochastic
        self._sampled = job.parameters["sampled"][0] if "sampled" in job.parameters else NOBODY
        self._sampled = EVERYBODY if self._explores else self._sampled
        self._samples = bool(self._sampled.any())
        self._scaler = job.parameters["scaler"][0] if "scaler" in job.parameters else None
        members, shape = job.parameters["members"], self.actions.shape[:2]
        network = self.network.along(job.parameters)
        self._running = Running(
            network, members, shape[0] // len(members), self.groups.of_agent, self._direct
        )
        outputs = np.zeros((*shape, self.network.outputs), np.float32)
        self.outputs = self.actions if self._direct else outputs
        self.own_memory = self.memory[..., : self.network.memory_size]
        self._memory_before = self.own_memory.copy()

    def seen(self, observed: ObservationBatch) -> Floats:
        return self.inputs(observed.observations, observed.times[:, None, None], self._scaler)

    def act(self, observed: ObservationBatch, live: Ints) -> Floats:
        inputs = self.seen(observed)
        if self.memory_size:
            self.own_memory[observed.times == 0] = 0
            self._memory_before[:] = self.own_memory
        following = self._running(inputs, self.own_memory, live, self.outputs)
        if self.memory_size:
            np.copyto(self.own_memory, following, where=observed.active[..., None])
        if not self._direct:
            self._emit(observed)
        if self._explores:
            self._explore(observed, live)
        self.clear_padding()
        return self.actions

    def head(self, outputs: Any, parameters: Parameters, noise: Noise | None, xp: Any) -> Heads:
        """Continuous values and options' scores. `xp` is numpy, or an ONNX graph."""
        values, scores = outputs[..., : self.spec.continuous], outputs[..., self.spec.continuous :]
        return xp.tanh(values) if self.spec.bounded else values, scores

    def _emit(self, observed: ObservationBatch) -> None:
        noise = Noise(
            lambda like: acting.normal(self, observed),
            lambda like: acting.uniform(self, observed, acting.GUMBEL, self.spec.options),
            self._sampled,
        )
        values, scores = self.head(
            self.outputs, self._parameters, noise if self._samples else None, np
        )
        self.actions[..., : self.spec.continuous] = values
        acting.choose(self, observed, scores)

    def _explore(self, observed: ObservationBatch, live: Ints) -> None:
        if "warmup" in self._parameters:
            acting.act_randomly(self, observed)
            return
        if "noise" in self._parameters:
            acting.add_noise(self, observed, live, self._parameters["noise"].item())
        if "epsilon" in self._parameters:
            chances = self._parameters["epsilon"] * self.noise[:, None, None]
            stray = acting.uniform(self, observed, acting.EPSILON, 1) < chances
            stray &= self.spec.own_choices[:, :1]
            if stray.any():
                planned = self.actions.copy()
                acting.act_randomly(self, observed)
                np.copyto(self.actions, planned, where=~stray)

    def owners(self) -> dict[str, tuple[int, Groups]]:
        each = Groups(self.spec.agents)
        return {"members": (1, self.groups), "log_std": (1, self.groups), "scaler": (2, each)}

    def decisions(self) -> Table:
        return {"memory": self._memory_before} if self.memory_size else {}


class SamplingActor(Actor):
    """Explores by sampling: a softmax for each choice, and an unsquashed Gaussian.

    Its further parameter is "log_std" [1, groups, continuous]. The domain clips the actions.
    """

    SQUASHES, is_stochastic = False, True

    def head(self, outputs: Any, parameters: Parameters, noise: Noise | None, xp: Any) -> Heads:
        split = self.spec.continuous
        values, scores = outputs[..., :split], outputs[..., split : split + self.spec.options]
        if noise and split:
            spread = np.exp(parameters["log_std"][0])[self.groups.of_agent]
            values = values + noise.sampled * spread * noise.normal(values)
        if noise and self.spec.options:  # Gumbel noise makes the best score a sample
            scores = scores - noise.sampled * xp.log(-xp.log(noise.uniform(scores)))
        return values, scores


class SquashedActor(Actor):
    """Its outputs are a Gaussian's means, then its log deviations; a sample goes through tanh."""

    SQUASHES, is_stochastic = False, True

    def head(self, outputs: Any, parameters: Parameters, noise: Noise | None, xp: Any) -> Heads:
        values, log_std = outputs[..., : self.spec.continuous], outputs[..., self.spec.continuous :]
        if noise:
            spread = noise.sampled * xp.exp(log_std.clip(*LOG_STD_RANGE))
            values = values + spread * noise.normal(values)
        return xp.tanh(values), log_std[..., :0]
