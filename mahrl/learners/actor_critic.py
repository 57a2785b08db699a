"""A stochastic policy and a value function, dense or recurrent, in one flat vector a learner."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mahrl.arrays import Floats, Parameters
from mahrl.context import Context
from mahrl.learners import losses
from mahrl.learners.learner import Stack
from mahrl.learners.settings import OnPolicySettings
from mahrl.networks.autograd import forward
from mahrl.networks.dense import Dense
from mahrl.networks.recurrent import Recurrent
from mahrl.spec import Spec

RELU_GAIN = math.sqrt(6)  # turns the usual first weights into He's
POLICY_GAIN = 0.02  # so that the first policy is nearly uniform


class Steps(NamedTuple):
    """Each is [learners, steps, streams, ...]; `memory` has only the first step."""

    inputs: Tensor
    continuous: Tensor  # the action's continuous values
    taken: Tensor  # its options, as places in the scores
    mask: Tensor
    acted: Tensor
    starts: Tensor  # true at an episode's first step
    memory: Tensor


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
        self._parts[policy_part].layers(drawn[policy_part])[-1][:] *= POLICY_GAIN
        drawn.append(
            np.full((len(groups), spec.continuous), math.log(settings.initial_std), np.float32)
        )
        self._sizes = [each.shape[1] for each in drawn]
        self._actor_size = sum(self._sizes[: policy_part + 1])
        self.weights = self._own("weights", np.concatenate(drawn, axis=1))

        own = np.array([spec.action_spaces[agent].continuous for agent in groups.members[:, 0]])
        used = np.arange(spec.continuous) < own[:, None, None, None]
        self._used = torch.tensor(used, dtype=torch.float32, device=context.device)

    def parameters(self) -> Parameters:
        weights = self.copy_of("weights")
        log_std = weights[..., weights.shape[2] - self._spec.continuous :]
        return {"members": weights[..., : self._actor_size].copy(), "log_std": log_std.copy()}

    def evaluate(self, weights: Tensor, steps: Steps) -> tuple[Tensor, Tensor, Tensor]:
        """The actions' log probabilities, entropies and values: [learners, steps, streams]."""
        *parts, log_std = weights.split(self._sizes, dim=1)
        if isinstance(self.actor, Recurrent):
            outputs = self._run(
                2, parts, self._states(self.actor, parts, steps)[..., : self.actor.units]
            )
            outputs, values = outputs[..., :-1], outputs[..., -1]
        else:
            outputs, values = (
                self._run(0, parts, steps.inputs),
                self._run(1, parts, steps.inputs).squeeze(3),
            )

        spec, terms = self._spec, []
        means, scores = outputs.split([spec.continuous, spec.options], dim=3)
        if spec.continuous:
            used = self._used.repeat(len(weights) // len(self._used), 1, 1, 1)
            terms.append(
                losses.gaussian_terms(means, log_std[:, None, None], steps.continuous, used)
            )
        if spec.options:
            terms.append(losses.categorical_terms(scores, steps.mask, steps.taken, spec.choices))
        if len(terms) == 1:
            return *terms[0], values
        return terms[0][0] + terms[1][0], terms[0][1] + terms[1][1], values

    def next_values(self, steps: Steps, next_inputs: Tensor) -> Tensor:
        """[learners, steps, streams] The value of what each step led to, even at a truncation."""
        *parts, _ = self.weights.split(self._sizes, dim=1)
        if not isinstance(self.actor, Recurrent):
            return self._run(1, parts, next_inputs)[..., 0]
        states = self._advance(
            self.actor,
            parts,
            self._run(0, parts, next_inputs),
            self._states(self.actor, parts, steps),
        )
        return self._run(2, parts, states[..., : self.actor.units])[..., -1]

    def _states(self, network: Recurrent, parts: list[Tensor], steps: Steps) -> Tensor:
        """The state after each step, as the policy had it."""
        state, states = steps.memory, []
        columns = (
            self._run(0, parts, steps.inputs),
            steps.starts[..., None],
            steps.acted[..., None],
        )
        for driven, starts, acted in zip(*(each.split(1, dim=1) for each in columns), strict=True):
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
        outputs = forward(self._parts[part], parts[part].contiguous(), inputs.flatten(1, 2))
        return outputs.view(*inputs.shape[:3], -1)


def _draw(network: Dense, count: int, context: Context) -> Floats:
    weights = network.draw(count, context.rng)
    for depth, layer in enumerate(reversed(network.layers(weights))):
        layer[:, :-1] *= RELU_GAIN if depth else 1
        layer[:, -1] = 0
    return weights
