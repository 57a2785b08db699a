"""A stochastic policy and a value function, in one flat vector for each learner."""

import math
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mahrl.core.arrays import Parameters
from mahrl.core.context import Context
from mahrl.core.spec import Spec
from mahrl.learners.common.distributions import Gaussians, Softmaxes, joined
from mahrl.learners.common.settings import ActorCriticSettings
from mahrl.learners.common.trainable import Trainable
from mahrl.networks.autograd import (
    advance,
    forward,
    is_compiled,
    pullback,
    pullback_in_torch,
    unrolled,
)

LEAST_LEAK = 0.005


class Steps(NamedTuple):
    """Each is [learners, rows, *], with the rows of all streams' first step leading."""

    inputs: Tensor
    central: Tensor  # [1, frames, *] a central critic's inputs; for any other, rows of nothing
    continuous: Tensor  # the action's continuous values
    taken: Tensor  # its options, as places in the scores
    penalty: Tensor  # on the scores of masked options
    acted: Tensor
    starts: Tensor  # true at an episode's first step
    memory: Tensor  # the state before the step


class ActorCritic(Trainable):
    """weights [learners, size]: the actor, the critic if it is apart, then log deviations."""

    def __init__(self, settings: ActorCriticSettings, spec: Spec, context: Context) -> None:
        super().__init__(context)
        self._spec, groups = spec, settings.groups(spec)
        self.actor, self.critic = settings.networks(spec)
        self._whole, nothing = self.actor, np.zeros((len(groups), 0), np.float32)
        networks = self.actor, self.critic
        drawn = [each.draw_flat(len(groups), context.rng) if each else nothing for each in networks]
        first = groups.members[:, 0]
        self.actor.unpadded(drawn[0], spec.padded_inputs[first])
        if self.critic and not settings.central:
            self.critic.unpadded(drawn[1], spec.padded_inputs[first])
        drawn.append(
            np.full((len(groups), spec.continuous), math.log(settings.initial_std), np.float32)
        )
        self._sizes, self.heads = [each.shape[1] for each in drawn], Softmaxes
        self.networks_size = sum(self._sizes[:-1])
        self.weights = self.own("weights", np.concatenate(drawn, axis=1))
        self._leak = self.own("leak", torch.zeros(len(groups), 1))  # the mean of 1 - discount

        used = spec.own_values[first, None]
        self._used = torch.tensor(used, dtype=torch.float32, device=context.device)

    def parameters(self) -> Parameters:
        actor, _, log_std = self.weights[None].split_with_sizes(self._sizes, dim=2)
        return {
            "members": actor.numpy(force=True).copy(),
            "log_std": log_std.numpy(force=True).copy(),
        }

    def draw_paths(self) -> Parameters:
        """Until the next call, its actor is only these paths."""
        paths = self._whole.draw_paths(self._context.rng)
        self.actor = self._whole.along(paths)
        return paths

    def evaluate(self, weights: Tensor, steps: Steps, length: int) -> "Evaluation":
        """`length` is the number of steps in each stream."""
        actor, critic, log_std = weights.split_with_sizes(self._sizes, dim=1)
        memories = [steps.memory]
        if self.actor.memory_size:
            first = steps.memory.chunk(length, dim=1)[0]

            def run(leaf: Tensor) -> Tensor:
                outputs, memories[0] = unrolled(
                    self.actor, leaf, steps.inputs, steps.starts, steps.acted, first
                )
                return outputs

            outputs, pull_actor = pullback_in_torch(run, actor)
        else:
            outputs, pull_actor = pullback(self.actor, actor, steps.inputs)
        if self.critic:
            seen = steps.central if steps.central.shape[2] else steps.inputs
            values, pull_critic = pullback(self.critic, critic, seen)
            values = values.reshape(len(values), -1, 1)
        else:
            outputs, values = outputs[..., :-1], outputs[..., -1:]

        def pull(on_outputs: Tensor, on_values: Tensor) -> list[Tensor]:
            if self.critic:
                return [pull_actor(on_outputs), pull_critic(on_values)]
            return [pull_actor(torch.cat([on_outputs, on_values], dim=2))]

        split, gaussians, softmaxes = self._spec.continuous, None, None
        if split:
            used = self._used.repeat(len(weights) // len(self._used), 1, 1)
            gaussians = Gaussians(outputs[..., :split], log_std[:, None], used, steps.continuous)
            outputs = outputs[..., split:]
        if self._spec.options:
            softmaxes = self.heads(outputs + steps.penalty, self._spec.choices, steps.taken)
        return Evaluation(values, gaussians, softmaxes, pull, memories[0].detach())

    def level(self, mean_error: Tensor, mean_leak: Tensor, pace: float) -> Tensor:
        """Shift all values `pace` of the way to a mean TD error of 0. All three are [learners, 1].

        Left to gradients, a ReLU critic reaches a large mean by scaling its features. States far
        from the usual then look extreme, and the policy learns to seek or shun them.
        """
        shift = pace * mean_error / self._leak.lerp_(mean_leak, pace).clamp(min=LEAST_LEAK)
        end = self.networks_size
        self.weights[:, end - (self.critic.outputs if self.critic else 1) : end] += shift
        return shift

    @property
    def needs_autograd(self) -> bool:
        return not (is_compiled(self.actor, self.weights) and self.critic)

    def values(self, inputs: Tensor, memory: Tensor | None = None) -> Tensor:
        """[learners, rows, 1] An actor that gives the values needs its `memory`."""
        actor, critic, _ = self.weights.split_with_sizes(self._sizes, dim=1)
        if self.critic:
            return forward(self.critic, critic.contiguous(), inputs).reshape(len(critic), -1, 1)
        assert memory is not None
        return advance(self.actor, actor, inputs, memory)[0][..., -1:]


class Evaluation(NamedTuple):
    """An actor-critic's view of some steps. Its values are [learners, rows, 1]."""

    values: Tensor
    gaussians: Gaussians | None
    softmaxes: Softmaxes | None
    pull: Callable[[Tensor, Tensor], list[Tensor]]  # to the gradients of the networks' weights
    memory: Tensor  # after each step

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
        parts = self.pull(joined(on_outputs), on_values) + on_log_std
        return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)
