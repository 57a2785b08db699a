"""Learning from each generation's own segment: A2C, and A3C and PPO as changes to its step."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mahrl.arrays import Parameters
from mahrl.context import Context
from mahrl.jobs import Result, Table
from mahrl.learners import losses
from mahrl.learners.actor_critic import ActorCritic, Steps
from mahrl.learners.agents import AgentLearners
from mahrl.learners.descent import Adam, Descent, RMSprop
from mahrl.learners.scaling import ObservationScaler
from mahrl.learners.settings import A3CSettings, OnPolicySettings, PPOSettings
from mahrl.spec import Spec


class Targets(NamedTuple):
    """Each is [learners, steps, streams], under the policy that played."""

    advantages: Tensor
    returns: Tensor
    log_probabilities: Tensor


class A2C(AgentLearners):
    """One RMSprop step on all environments' segments together."""

    stack: ActorCritic
    descent: type[Descent] = RMSprop

    def __init__(
        self,
        settings: OnPolicySettings,
        spec: Spec,
        scaler: ObservationScaler | None,
        context: Context,
    ) -> None:
        super().__init__(settings, spec, scaler, context)
        self.settings, self.stack = settings, ActorCritic(settings, spec, context)
        self.stack.descents["weights"] = self.descent(self.stack.weights, settings.gradient_norm)

    def champion(self) -> Parameters:
        return self.stack.parameters()

    def tell(self, result: Result) -> None:
        settings, streams, tensor = self.settings, self.streams(result), self._tensor
        steps = self._steps(streams)
        next_inputs = tensor(self.inputs(streams["next_observations"], streams["next_times"]))
        log_probabilities, entropies, values = self.stack.evaluate(self.stack.weights, steps)

        discounts = tensor(np.float32(settings.gamma) * ~streams["terminated"])
        rewards = tensor(self.scaled(streams["rewards"]).astype(np.float32))
        errors = (
            rewards + discounts * self.stack.next_values(steps, next_inputs) - values
        ) * steps.acted
        decay = discounts * tensor(np.float32(settings.gae_lambda) * ~streams["truncated"])
        advantages = losses.advantages(errors, decay * steps.acted)
        self._improve(steps, Targets(advantages, advantages + values, log_probabilities), result)

        shares = _shares(steps.acted)
        columns = {"value": values, "loss": advantages.square(), "entropy": entropies}
        means = {
            name: (column * shares).sum(dim=(1, 2)).tolist() for name, column in columns.items()
        }
        self.stack.check(self.groups.names, means["loss"], "learner", "method")
        self._figures = [
            dict(zip(means, row, strict=True)) for row in zip(*means.values(), strict=True)
        ]

    def _steps(self, streams: Table) -> Steps:
        split, actions = self.spec.continuous, streams["actions"]
        first_options = np.array([choice.start for choice in self.spec.choices], np.int64)
        arrays = (
            self.inputs(streams["observations"], streams["next_times"] - 1),
            actions[..., :split],
            actions[..., split:].astype(np.int64) + first_options,
            streams["action_mask"],
            streams["acted"],
            streams["next_times"] == 1,
            streams["memory"][:, :1] if "memory" in streams else actions[..., :0],
        )
        return Steps(*map(self._tensor, arrays))

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.context.device)

    def _improve(self, steps: Steps, targets: Targets, result: Result) -> None:
        self._apply(self._gradient(self.stack.weights, steps, targets))

    def _gradient(self, weights: Tensor, steps: Steps, targets: Targets) -> Tensor:
        weights, shares = weights.detach().requires_grad_(), _shares(steps.acted)
        log_probabilities, entropies, values = self.stack.evaluate(weights, steps)
        gain = self._objective(log_probabilities, targets, shares)
        if bonus := self.context.now(self.settings.entropy):
            gain = gain + bonus * entropies
        misses = values.detach() - targets.returns
        slopes = -shares, 2 * self.settings.value_weight * misses * shares
        return torch.autograd.grad((gain, values), weights, slopes)[0]

    def _objective(self, log_probabilities: Tensor, targets: Targets, shares: Tensor) -> Tensor:
        return log_probabilities * targets.advantages

    def _apply(self, gradient: Tensor) -> None:
        self.stack.descents["weights"].step(gradient, self.context.now(self.settings.rate))


class A3C(A2C):
    """Each actor's gradient is taken at the weights it played with, and moves the present ones.

    In the fixed order, actor n's gradient is n updates old.
    """

    settings: A3CSettings

    def _improve(self, steps: Steps, targets: Targets, result: Result) -> None:
        actors, weights = self.settings.envs, self.stack.weights

        def by_actor(column: Tensor) -> Tensor:
            """[actors * learners, steps, an actor's streams, ...]"""
            return torch.cat(column.chunk(actors, dim=2))

        apart = Steps(*map(by_actor, steps)), Targets(*map(by_actor, targets))
        gradients = self._gradient(weights.repeat(actors, 1), *apart).split(len(weights))
        order = np.arange(actors)
        if self.settings.order == "arrival":
            times, counts = zip(*result.arrivals, strict=True)
            order = np.repeat(times, counts).argsort(kind="stable")
        for actor in order.tolist():
            self._apply(gradients[actor])


class PPO(A2C):
    """Schulman et al. 2017: epochs of Adam steps on a clipped objective."""

    settings: PPOSettings
    descent = Adam

    def _improve(self, steps: Steps, targets: Targets, result: Result) -> None:
        if self.settings.memory == "none":  # every step can be a stream of its own
            steps = Steps(*(column.flatten(1, 2)[:, None] for column in steps))
            targets = Targets(*(column.flatten(1, 2)[:, None] for column in targets))
        length, streams = steps.acted.shape[1:]
        batches = -(-streams // max(self.settings.batch // length, 1))
        for _ in range(self.settings.epochs):
            if batches == 1:
                super()._improve(steps, targets, result)
                continue
            for chosen in self._tensor(self.context.rng.permutation(streams)).tensor_split(batches):
                some_steps = Steps(*(column.index_select(2, chosen) for column in steps))
                some_targets = Targets(*(column.index_select(2, chosen) for column in targets))
                super()._improve(some_steps, some_targets, result)

    def _objective(self, log_probabilities: Tensor, targets: Targets, shares: Tensor) -> Tensor:
        centred = targets.advantages - (targets.advantages * shares).sum(dim=(1, 2), keepdim=True)
        spread = (centred.square() * shares).sum(dim=(1, 2), keepdim=True).sqrt_().add_(1e-8)
        # Where no agent acted the ratio means nothing, and could overflow.
        log_ratio = (log_probabilities - targets.log_probabilities) * (shares > 0)
        return losses.clipped_surrogate(
            log_ratio, centred / spread, self.context.now(self.settings.clip)
        )


def _shares(acted: Tensor) -> Tensor:
    """Each row's weight in its learner's mean."""
    return acted / acted.sum(dim=(1, 2), keepdim=True).clamp_(min=1)
