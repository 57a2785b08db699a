"""Learning from each generation's own segment: A2C, and A3C and PPO as changes to its step."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mahrl.arrays import Array, Parameters
from mahrl.context import Context
from mahrl.jobs import Result, Table
from mahrl.learners import losses
from mahrl.learners.actor_critic import ActorCritic, Evaluation, Steps
from mahrl.learners.agents import AgentLearners, joined
from mahrl.learners.descent import Adam, RMSprop
from mahrl.learners.distribution import forbidding
from mahrl.learners.scaling import ObservationScaler
from mahrl.learners.settings import A3CSettings, OnPolicySettings, PPOSettings
from mahrl.spec import Spec

NOISE_FLOOR = 1e-3  # as a share of the returns' size
LEVEL_FRAMES = 10_000  # about how many the level of the values is averaged over


class Targets(NamedTuple):
    """Each is [learners, rows, 1], under the policy that played."""

    advantages: Tensor
    returns: Tensor
    log_probabilities: Tensor


class A2C(AgentLearners):
    """One RMSprop step on all environments' segments together."""

    stack: ActorCritic
    descent: type[Adam] = RMSprop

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
        # Dense networks on the CPU need no autograd, and small operations are quicker without it.
        with torch.inference_mode(not self.stack.needs_autograd):
            self._learn(result)

    def _learn(self, result: Result) -> None:
        settings, streams, rows, stack = self.settings, self.streams(result), self._rows, self.stack
        steps, length = self.steps(streams), settings.steps
        if self.central:
            steps = steps._replace(central=self._central(result, after=False))
        seen = stack.evaluate(stack.weights, steps, length)
        values, log_probabilities = seen.values, seen.log_probabilities()
        if self.central:
            next_seen = self._central(result, after=True)
        else:
            next_seen = rows(self.inputs(streams["next_observations"], streams["next_times"]))

        discounts = np.float32(settings.gamma) * ~streams["terminated"]
        decay = (
            discounts * (streams["acted"] & ~streams["truncated"]) * np.float32(settings.gae_lambda)
        )
        rewards = rows(self.scaled(streams["rewards"]).astype(np.float32))
        following = stack.next_values(steps, length, next_seen)
        errors, leaks = (
            torch.addcmul(rewards, rows(discounts), following) - values,
            rows(1 - discounts),
        )

        shares = _shares(steps.acted)
        pace = max(1 / (self.context.clock.generations + 1), min(result.frames / LEVEL_FRAMES, 0.5))
        shift = stack.level((errors * shares).sum(dim=1), (leaks * shares).sum(dim=1), pace)[
            :, None
        ]
        values, errors = values + shift, (errors - leaks * shift) * steps.acted
        advantages = losses.advantages(errors, rows(decay), length)
        self._improve(steps, Targets(advantages, advantages + values, log_probabilities), result)

        columns = torch.cat([values, advantages.square(), seen.entropies()], dim=2)
        means = (columns * shares).sum(dim=1).tolist()
        self._figures = [dict(zip(("value", "loss", "entropy"), row, strict=True)) for row in means]
        stack.check(self.groups.names, [loss for _, loss, _ in means], "learner", "method")

    def _central(self, result: Result, after: bool) -> Tensor:
        """[1, frames, *] What a central critic reads before or after each step."""
        steps, prefix = result.transitions, "next_" * after
        if self.central == "state":
            seen = self.standard(steps[f"{prefix}states"])
        else:
            inputs = self.team_inputs(
                steps[f"{prefix}observations"], steps["next_times"] - 1 + after
            )
            seen = joined(inputs, (steps["acted"] & ~(after & steps["terminated"]))[..., None])
        by_step = seen.reshape(self.settings.envs, self.settings.steps, -1).swapaxes(0, 1)
        return self._rows(by_step[None])

    def steps(self, streams: Table) -> Steps:
        split, actions, rows = self.spec.continuous, streams["actions"], self._rows
        first_options = np.array([choice.start for choice in self.spec.choices], np.int64)
        inputs = self.inputs(streams["observations"], streams["next_times"] - 1)
        return Steps(
            rows(inputs),
            rows(inputs[..., :0]),
            rows(actions[..., :split]),
            rows(actions[..., split:].astype(np.int64) + first_options),
            forbidding(rows(streams["action_mask"])),
            rows(streams["acted"]),
            rows(streams["next_times"] == 1),
            rows(streams.get("memory", actions[..., :0])),
        )

    def _rows(self, column: Array) -> Tensor:
        """[learners, rows, *] from [learners, steps, streams, ...]."""
        learners, steps, streams, *rest = column.shape
        flat = column.reshape(learners, steps * streams, *(rest or [1]))
        return torch.from_numpy(flat).to(self.context.device)

    def _improve(self, steps: Steps, targets: Targets, result: Result) -> None:
        self._apply(self._gradient(self.stack.weights, steps, targets, _shares(steps.acted)))

    def _gradient(self, weights: Tensor, steps: Steps, targets: Targets, shares: Tensor) -> Tensor:
        """Of the loss: squared value errors, less the policy's objective and the entropy bonus."""
        settings, bonus = self.settings, self.context.now(self.settings.entropy)
        seen = self.stack.evaluate(weights, steps, settings.steps)
        on_values = (seen.values - targets.returns).mul_(shares).mul_(2 * settings.value_weight)
        on_log = (self._slope(seen, targets) * shares).neg_()
        return seen.gradient(on_values, on_log, -bonus * shares if bonus else None)

    def _slope(self, seen: Evaluation, targets: Targets) -> Tensor:
        """Of the policy's objective, against each row's log probability."""
        return targets.advantages

    def _apply(self, direction: Tensor) -> None:
        self.stack.descents["weights"].step(direction, self.context.now(self.settings.rate))


class A3C(A2C):
    """Each actor's gradient is taken at the weights it played with, and moves the present ones.

    In the fixed order, actor n's gradient is n updates old.
    """

    settings: A3CSettings

    def _improve(self, steps: Steps, targets: Targets, result: Result) -> None:
        actors, length, weights = self.settings.envs, self.settings.steps, self.stack.weights

        def by_actor(column: Tensor) -> Tensor:
            """[actors * learners, an actor's rows, *]"""
            learners, rows, width = column.shape
            apart = column.reshape(learners, length, actors, rows // (length * actors), width)
            return apart.movedim(2, 0).flatten(0, 1).flatten(1, 2)

        steps, targets = Steps(*map(by_actor, steps)), Targets(*map(by_actor, targets))
        gradients = self._gradient(weights.repeat(actors, 1), steps, targets, _shares(steps.acted))
        order = np.arange(actors)
        if self.settings.order == "arrival":
            times, counts = zip(*result.arrivals, strict=True)
            order = np.repeat(times, counts).argsort(kind="stable")
        each_actors = gradients.chunk(actors)
        for actor in order.tolist():
            self._apply(each_actors[actor])


class PPO(A2C):
    """Schulman et al. 2017: epochs of Adam steps on a clipped objective."""

    settings: PPOSettings
    descent = Adam

    def _improve(self, steps: Steps, targets: Targets, result: Result) -> None:
        # What must stay together: a stream's steps under memory; a frame's rows, if central.
        settings, rows = self.settings, steps.acted.shape[1]
        length = settings.steps if self.stack.actor.memory_size else 1
        width = self.groups.members.shape[1] if self.central else 1
        units = rows // (length * width)
        count = -(-units // max(settings.batch // (length * width), 1))
        batches = [_standardised(steps, targets)]
        for _ in range(settings.epochs):
            if count > 1:
                shuffled = self.context.rng.permutation(units) + units * np.arange(length)[:, None]
                batches = [  # sorted, rows are quicker to gather
                    _standardised(*self._some(steps, targets, np.sort(part).ravel(), rows // width))
                    for part in np.array_split(shuffled, count, axis=1)
                ]
            for batch in batches:
                self._apply(self._gradient(self.stack.weights, *batch))

    def _some(
        self, steps: Steps, targets: Targets, chosen: Array, of: int
    ) -> tuple[Steps, Targets]:
        """Each column's rows, cut into so many runs; `chosen` says which runs to keep."""
        index = torch.from_numpy(chosen).to(self.context.device)

        def take(column: Tensor) -> Tensor:
            learners, rows, width = column.shape
            runs = column.reshape(learners, of, rows // of * width).index_select(1, index)
            return runs.view(learners, len(index) * (rows // of), width)

        return Steps(*map(take, steps)), Targets(*map(take, targets))

    def _slope(self, seen: Evaluation, targets: Targets) -> Tensor:
        # The limit keeps the ratio finite in rows where no agent acted, and no other gets near it.
        log_ratio = (seen.log_probabilities() - targets.log_probabilities).clamp_(max=50)
        clip = self.context.now(self.settings.clip)
        return losses.clipped_surrogate_slope(log_ratio, targets.advantages, clip)


def _shares(acted: Tensor) -> Tensor:
    """Each row's weight in its learner's mean."""
    return acted / acted.sum(dim=1, keepdim=True).clamp_(min=1)


def _standardised(steps: Steps, targets: Targets) -> tuple[Steps, Targets, Tensor]:
    """A batch whose advantages have mean 0 and deviation 1 for each learner, with its shares."""
    shares = _shares(steps.acted)
    centred = targets.advantages - (targets.advantages * shares).sum(dim=1, keepdim=True)
    spread = (centred.square() * shares).sum(dim=1, keepdim=True).sqrt_().add_(1e-8)
    # Before any reward differs, advantages are rounding noise, which must not be blown up.
    spread += NOISE_FLOOR * (targets.returns.abs() * shares).sum(dim=1, keepdim=True)
    return steps, targets._replace(advantages=centred / spread), shares
