"""A stochastic policy and a value function, in one flat vector for each learner."""

import math
from collections.abc import Callable
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from mahrl.core.arrays import Ints, Parameters
from mahrl.core.context import Context
from mahrl.core.spec import Spec
from mahrl.learners.common.backend import Tensor, autograd, torch
from mahrl.learners.common.distributions import Gaussians, Softmaxes
from mahrl.learners.common.trainable import Trainable, leaf
from mahrl.learners.on_policy.settings import ActorCriticMethod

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

    @property
    def for_critics(self) -> Tensor:
        return self.central if self.central.shape[2] else self.inputs


class Targets(NamedTuple):
    """Each is [learners, rows, 1], under the policy that played."""

    advantages: Tensor
    returns: Tensor
    log_probabilities: Tensor


class Outputs(NamedTuple):
    """An `Evaluation` with no gradients."""

    values: Tensor
    log_probabilities: Tensor
    entropies: Tensor
    memory: Tensor


class Rollout(NamedTuple):
    """What an on-policy learner is updated from: `envs` streams of `settings.steps` steps."""

    steps: Steps
    envs: int
    targets: Callable[[Outputs], Targets]  # from the learner's own pass over the steps
    arrivals: Ints | None = None  # the envs as their jobs came back; None if another played them


class Evaluation:
    """The networks' view of steps. Values, log probabilities and entropies are [*, rows, 1]."""

    def __init__(self, values: Tensor, parts: list[Gaussians | Softmaxes], memory: Tensor) -> None:
        self.values, self.distributions = values, parts
        self.memory = memory  # after each step

    @cached_property
    def log_probabilities(self) -> Tensor:
        """Of the actions that were taken."""
        return reduce(torch.add, (each.log_probability() for each in self.distributions))

    @cached_property
    def entropies(self) -> Tensor:
        total = reduce(torch.add, (each.entropy() for each in self.distributions))
        return total if total.shape == self.values.shape else total.expand_as(self.values)

    def detached(self) -> Outputs:
        return Outputs(*(getattr(self, name).detach() for name in Outputs._fields))


class ActorCritic(Trainable):
    """weights [learners, size]: the actor, the critic if it is apart, then log deviations."""

    def __init__(self, settings: ActorCriticMethod, spec: Spec, context: Context) -> None:
        super().__init__(context)
        self.spec, self.groups, self.now = spec, settings.groups(spec), context.now
        self.actor, self.critic = settings.networks(spec)
        first, self._whole, self.heads = self.groups.members[:, 0], self.actor, Softmaxes
        drawn = [
            each.draw_flat(len(first), context.rng) if each else np.zeros((len(first), 0), "f")
            for each in (self.actor, self.critic)
        ]
        self.actor.unpadded(drawn[0], spec.padded_inputs[first])
        if self.critic and not settings.central:
            self.critic.unpadded(drawn[1], spec.padded_inputs[first])
        drawn.append(np.full((len(first), spec.continuous), math.log(settings.initial_std), "f"))
        self.sizes = [each.shape[1] for each in drawn]
        self.weights = self.own("weights", np.concatenate(drawn, axis=1))
        self.leaf = leaf(self.weights)
        self._leak = self.own("leak", torch.zeros(len(first), 1))  # the mean of 1 - discount
        self.choose_gradients([self.actor, self.critic])
        own = spec.own_values[first, None]
        self._own = None if own.all() else torch.tensor(own, device=context.device).float()

    def parameters(self) -> Parameters:
        actor, _, log_std = self.weights[None].split_with_sizes(self.sizes, dim=2)
        return {
            "members": actor.numpy(force=True).copy(),
            "log_std": log_std.numpy(force=True).copy(),
        }

    def draw_paths(self) -> Parameters:
        """Until the next call, its actor is only these paths."""
        paths = self._whole.draw_paths(self.context.rng)
        self.actor = self._whole.along(paths)
        return paths

    def evaluate(self, weights: Tensor, steps: Steps, length: int) -> Evaluation:
        """`length` is the number of steps in each stream. Pass `leaf` to get gradients."""
        actor, critic, log_std = weights.split_with_sizes(self.sizes, dim=1)
        if self.actor.memory_size:
            streams = steps.inputs, steps.starts, steps.acted, steps.memory.chunk(length, dim=1)[0]
            outputs, memory = autograd.unrolled(self.actor, actor, *streams)
        else:
            outputs, memory = autograd.forward(self.actor, actor, steps.inputs), steps.memory
        if self.critic:
            values = autograd.forward(self.critic, critic, steps.for_critics)
            values = values if values.shape[2] == 1 else values.reshape(len(values), -1, 1)
        else:
            outputs, values = outputs[..., :-1], outputs[..., -1:]
        return Evaluation(values, self.distributions(outputs, log_std, steps), memory)

    def distributions(
        self, outputs: Tensor, log_std: Tensor, steps: Steps
    ) -> list[Gaussians | Softmaxes]:
        """From the actor's outputs, and log deviations [learners, continuous]."""
        spec, own, parts = self.spec, self._own, list[Gaussians | Softmaxes]()
        means = scores = outputs
        if spec.continuous and spec.options:
            means, scores = outputs.split_with_sizes([spec.continuous, spec.options], dim=2)
        if spec.continuous:
            own = None if own is None else own.repeat(len(outputs) // len(own), 1, 1)
            parts.append(Gaussians(means, log_std[:, None], own, steps.continuous))
        if spec.options:
            parts.append(self.heads(scores + steps.penalty, spec.choices, steps.taken))
        return parts

    def values(self, inputs: Tensor, memory: Tensor | None = None) -> Tensor:
        """[learners, rows, 1] An actor that gives the values needs its `memory`."""
        actor, critic, _ = self.weights.split_with_sizes(self.sizes, dim=1)
        if self.critic:
            return autograd.forward(self.critic, critic, inputs).reshape(len(critic), -1, 1)
        assert memory is not None
        return autograd.advance(self.actor, actor, inputs, memory)[0][..., -1:]

    def level(self, mean_error: Tensor, mean_leak: Tensor, pace: float) -> Tensor:
        """The shift of all values that goes `pace` of the way to a mean TD error of 0.

        Left to gradients, a ReLU critic reaches a large mean by scaling its features. States far
        from the usual then look extreme, and the policy learns to seek or shun them.
        """
        return pace * mean_error / self._leak.lerp_(mean_leak, pace).clamp(min=LEAST_LEAK)

    def shift_values(self, shift: Tensor) -> None:
        """By [learners, 1]."""
        end = sum(self.sizes[:2])
        self.weights[:, end - (self.critic.outputs if self.critic else 1) : end] += shift


def row_weights(acted: Tensor) -> Tensor:
    """Each row's weight in its learner's mean."""
    return acted / acted.sum(dim=1, keepdim=True).clamp_(min=1)
