"""A stochastic policy and a value function, dense or recurrent, in one flat vector a learner."""

import math
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mahrl.arrays import Floats, Parameters
from mahrl.context import Context
from mahrl.learners.distribution import Gaussians, Softmaxes, joined
from mahrl.learners.learner import Stack
from mahrl.learners.settings import OnPolicySettings
from mahrl.networks.autograd import forward, pullback, pullback_in_torch
from mahrl.networks.dense import Dense
from mahrl.networks.recurrent import Recurrent
from mahrl.spec import Spec

RELU_GAIN = math.sqrt(6)  # turns the usual first weights into He's
LEAST_LEAK = 0.005
OUTPUT_GAIN = 0.02  # so that the first policy is nearly uniform, and the first values nearly flat


class Steps(NamedTuple):
    """Each is [learners, rows, *], with the rows of all streams' first step leading."""

    inputs: Tensor
    continuous: Tensor  # the action's continuous values
    taken: Tensor  # its options, as places in the scores
    penalty: Tensor  # on the scores of masked options
    acted: Tensor
    starts: Tensor  # true at an episode's first step
    memory: Tensor  # the state before the step


class ActorCritic(Stack):
    """weights [learners, size]: the actor's parts, a dense actor's critic, then log deviations."""

    def __init__(self, settings: OnPolicySettings, spec: Spec, context: Context) -> None:
        super().__init__(context)
        self._spec, self.actor, groups = spec, settings.actor(spec), settings.groups(spec)
        if isinstance(self.actor, Recurrent):
            self._parts, policy_part = list(self.actor.parts), 2
        else:
            self._parts, policy_part = [self.actor, settings.network(self.actor.widths[0], 1)], 0
        drawn = [_draw(part, len(groups), context) for part in self._parts]
        for part, weights in list(zip(self._parts, drawn, strict=True))[policy_part:]:
            part.layers(weights)[-1][:] *= OUTPUT_GAIN
        drawn.append(
            np.full((len(groups), spec.continuous), math.log(settings.initial_std), np.float32)
        )
        self._sizes = [each.shape[1] for each in drawn]
        self._actor_size = sum(self._sizes[: policy_part + 1])
        self.weights = self._own("weights", np.concatenate(drawn, axis=1))
        self._leak = self._own("leak", torch.zeros(len(groups), 1))  # the mean of 1 - discount

        own = np.array([spec.action_spaces[agent].continuous for agent in groups.members[:, 0]])
        used = np.arange(spec.continuous) < own[:, None, None]
        self._used = torch.tensor(used, dtype=torch.float32, device=context.device)

    def parameters(self) -> Parameters:
        weights = self.copy_of("weights")
        log_std = weights[..., weights.shape[2] - self._spec.continuous :]
        return {"members": weights[..., : self._actor_size].copy(), "log_std": log_std.copy()}

    def evaluate(self, weights: Tensor, steps: Steps, length: int) -> "Evaluation":
        """`length` is the number of steps in each stream."""
        *parts, log_std = weights.split_with_sizes(self._sizes, dim=1)
        if isinstance(network := self.actor, Recurrent):

            def unrolled(leaf: Tensor) -> Tensor:
                parts = list(leaf.split_with_sizes(self._sizes[:-1], dim=1))
                return self._run(
                    2, parts, self._states(network, parts, steps, length)[..., : network.units]
                )

            both, pull_both = pullback_in_torch(unrolled, weights[:, : self._actor_size])
            outputs, values = both[..., :-1], both[..., -1:]

            def pull(on_outputs: Tensor, on_values: Tensor) -> list[Tensor]:
                return [pull_both(torch.cat([on_outputs, on_values], dim=2))]
        else:
            outputs, pull_actor = pullback(self._parts[0], parts[0], steps.inputs)
            values, pull_critic = pullback(self._parts[1], parts[1], steps.inputs)

            def pull(on_outputs: Tensor, on_values: Tensor) -> list[Tensor]:
                return [pull_actor(on_outputs), pull_critic(on_values)]

        split, gaussians, softmaxes = self._spec.continuous, None, None
        if split:
            used = self._used.repeat(len(weights) // len(self._used), 1, 1)
            gaussians = Gaussians(outputs[..., :split], log_std[:, None], used, steps.continuous)
            outputs = outputs[..., split:]
        if self._spec.options:
            softmaxes = Softmaxes(outputs + steps.penalty, self._spec.choices, steps.taken)
        return Evaluation(values, gaussians, softmaxes, pull)

    def level(self, mean_error: Tensor, mean_leak: Tensor, pace: float) -> Tensor:
        """Shift all values `pace` of the way to a mean TD error of 0. All three are [learners, 1].

        Left to gradients, a ReLU critic reaches a large mean by scaling its features. States far
        from the usual then look extreme, and the policy learns to seek or shun them.
        """
        shift = pace * mean_error / self._leak.lerp_(mean_leak, pace).clamp(min=LEAST_LEAK)
        bias = sum(self._sizes[:-1]) - 1
        self.weights[:, bias : bias + 1] += shift
        return shift

    def next_values(self, steps: Steps, length: int, next_inputs: Tensor) -> Tensor:
        """[learners, rows, 1] The value of what each step led to, even at a truncation."""
        *parts, _ = self.weights.split_with_sizes(self._sizes, dim=1)
        if not isinstance(self.actor, Recurrent):
            return self._run(1, parts, next_inputs)
        states = self._states(self.actor, parts, steps, length)
        states = self._advance(self.actor, parts, self._run(0, parts, next_inputs), states)
        return self._run(2, parts, states[..., : self.actor.units])[..., -1:]

    def _states(self, network: Recurrent, parts: list[Tensor], steps: Steps, length: int) -> Tensor:
        """The state after each step, unrolled from the one that the policy had at the first."""
        state, states = steps.memory.chunk(length, dim=1)[0], []
        columns = (self._run(0, parts, steps.inputs), steps.starts, steps.acted)
        for driven, starts, acted in zip(
            *(each.chunk(length, dim=1) for each in columns), strict=True
        ):
            state = state.masked_fill(starts, 0)
            state = torch.where(acted, self._advance(network, parts, driven, state), state)
            states.append(state)
        return torch.cat(states, dim=1)

    def _advance(
        self, network: Recurrent, parts: list[Tensor], driven: Tensor, state: Tensor
    ) -> Tensor:
        return network.advance(
            driven, self._run(1, parts, state[..., : network.units]), state, torch
        )

    def _run(self, part: int, parts: list[Tensor], inputs: Tensor) -> Tensor:
        return forward(self._parts[part], parts[part].contiguous(), inputs)


class Evaluation(NamedTuple):
    """An actor-critic's view of some steps. Its figures are [learners, rows, 1]."""

    values: Tensor
    gaussians: Gaussians | None
    softmaxes: Softmaxes | None
    pull: Callable[[Tensor, Tensor], list[Tensor]]  # to the gradients of the networks' weights

    def log_probabilities(self) -> Tensor:
        return reduce(torch.add, (each.log_probability() for each in self[1:3] if each))

    def entropies(self) -> Tensor:
        total = reduce(torch.add, (each.entropy() for each in self[1:3] if each))
        return total.expand_as(self.values)

    def gradient(self, on_values: Tensor, on_log: Tensor, on_entropy: Tensor | None) -> Tensor:
        """[learners, size] From a loss's slopes on the values, log probabilities and entropies."""
        on_outputs, on_log_std = [], []
        if self.gaussians:
            on_means, on_spread = self.gaussians.slopes(on_log, on_entropy)
            on_outputs, on_log_std = [on_means], [on_spread]
        if self.softmaxes:
            on_outputs.append(self.softmaxes.slopes(on_log, on_entropy))
        return torch.cat(self.pull(joined(on_outputs), on_values) + on_log_std, dim=1)


def _draw(network: Dense, count: int, context: Context) -> Floats:
    weights = network.draw(count, context.rng)
    for depth, layer in enumerate(reversed(network.layers(weights))):
        layer[:, :-1] *= RELU_GAIN if depth else 1
        layer[:, -1] = 0
    return weights
