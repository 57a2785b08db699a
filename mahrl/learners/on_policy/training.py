"""Turns each generation's steps into advantages and returns, for an on-policy algorithm."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from mahrl.core.arrays import Array, Ints, State
from mahrl.jobs import Result, Table
from mahrl.learners.common import losses
from mahrl.learners.common.optimizers import Adam
from mahrl.learners.common.trainable import gradient
from mahrl.learners.imitation.shaping import LookBack
from mahrl.learners.on_policy.actor_critic import Outputs, Rollout, Targets, row_weights
from mahrl.learners.on_policy.batches import ActorCritics, View
from mahrl.policies.scaling import ObservationScaler

if TYPE_CHECKING:
    from mahrl.learners.on_policy.a2c import A2CLearner
    from mahrl.learners.on_policy.method import OnPolicy

LEVEL_FRAMES = 10_000  # about how many the level of the values is averaged over
PRETRAINING_RATE = 1e-3


class OnPolicyLearners(ActorCritics):
    settings: OnPolicy
    algorithm: A2CLearner

    def __init__(
        self, settings: OnPolicy, algorithm: A2CLearner, scaler: ObservationScaler | None
    ) -> None:
        super().__init__(settings, algorithm.spec, algorithm, scaler)
        self._shaping = LookBack(settings.shaping, settings.gamma) if settings.shaping else None
        self._first: list[list[Table]] = []  # the first samples' frames and streams
        self._shift: Tensor | None = None  # of the values, once the update is over

    def tell(self, result: Result) -> None:
        view = self.view(result.transitions, self.settings.steps, self.streams(result))
        rewards = self.scaled(view.streams)
        rewards = rewards + self._shaping(view.streams) if self._shaping else rewards
        self.learn(view, rewards, result)

    def learn(self, view: View, rewards: Array, result: Result) -> None:
        """From its own steps, and their scaled rewards [learners, steps, streams]."""
        pace = max(1 / (self.context.clock.generations + 1), min(result.frames / LEVEL_FRAMES, 0.5))
        targets = partial(self._targets, view, rewards, pace)
        if not self._warming_up:
            # Small operations are quicker where torch knows that no gradient will be asked for.
            with torch.inference_mode(not self.algorithm.uses_autograd):
                self.algorithm.update(Rollout(view.steps, view.envs, targets, _arrivals(result)))
        else:
            targets(self.evaluate(view).detached())
            self._first += [[view.frames, view.streams]] * bool(self.settings.critic_pretraining)
        if self._shift is not None:
            self.algorithm.shift_values(self._shift)
        self.restate("value", view.streams["next_times"] - 1, view.streams["acted"])
        squares = [each["loss"] for each in self._metrics]
        self.algorithm.check(self.groups.names, squares, "learner", "method")

    @property
    def has_bonuses(self) -> bool:
        return bool(self.bonuses or self._shaping)

    @property
    def _warming_up(self) -> bool:
        return self.context.clock.generations < self.settings.warmup_generations

    def update(self) -> None:
        """Once the first samples are in, the critics learn from them, a segment at a time."""
        if self._warming_up or not self._first:
            return
        adam, segments, self._first = Adam(self.algorithm.weights), self._first, []
        count = self.settings.critic_pretraining
        for number in self.context.rng.integers(len(segments), size=count):
            frames, streams = segments[number]
            view = self.view(frames, self.settings.steps, streams)
            now = self.evaluate(view, to_learn=True)
            returns = self._targets(view, self.scaled(streams), None, now.detached()).returns
            squares = (returns - now.values).square() * row_weights(view.steps.acted)
            adam.step(gradient(squares, self.algorithm.leaf), PRETRAINING_RATE)

    def learn_from(self, frames: Table) -> None:
        """Someone else's segments, whose rewards are `paid`, as if they were its own."""
        view = self.view(frames, self.settings.steps)
        self.reward_scaler.glimpse(view.streams)
        targets = partial(self._targets, view, self.scaled(view.streams), None)
        self.algorithm.update(Rollout(view.steps, view.envs, targets))

    def _targets(self, view: View, rewards: Array, pace: float | None, seen: Outputs) -> Targets:
        """With a `pace`, the steps are its own: they level the values, and give the metrics."""
        settings, streams, rows, acted = self.settings, view.streams, self.rows, view.steps.acted
        discounts = np.float32(settings.gamma) * ~streams["terminated"]
        going_on = streams["acted"] & ~streams["truncated"]
        decay = rows(discounts * going_on * np.float32(settings.gae_lambda))
        following = self.as_returns(self.following(view, seen.values, seen.memory))
        values, paid = self.as_returns(seen.values), rows(rewards.astype(np.float32))
        errors, weights = (
            torch.addcmul(paid, rows(discounts), following) - values,
            row_weights(acted),
        )
        if pace and not settings.transformed_bellman:
            leaks = rows(1 - discounts)
            means = (errors * weights).sum(dim=1), (leaks * weights).sum(dim=1)
            self._shift = self.algorithm.level(*means, pace)
            errors = errors - leaks * self._shift[:, None]
        advantages = losses.advantages(errors * acted, decay, view.length)
        returns = self.as_values(advantages + values)
        if settings.transformed_bellman:
            advantages = (returns - seen.values) * acted
        if pace:
            columns = torch.cat([seen.values, advantages.square(), seen.entropies], dim=2)
            each = (columns * weights).sum(dim=1).tolist()
            self._metrics = [dict(zip(("value", "loss", "entropy"), x, strict=True)) for x in each]
        if not (self.has_bonuses or (varied := self.reward_scaler.has_varied()).all()):
            # They are only the critic's noise, and standardised they would ruin exploration.
            advantages = advantages * rows(varied[:, None, None])
        return Targets(advantages, returns, seen.log_probabilities)

    def state(self) -> State:
        potentials = self._shaping.latest if self._shaping else None
        return super().state() | {"potentials": potentials, "first": self._first}

    def load(self, state: State) -> None:
        super().load(state)
        self._first = state["first"]
        if self._shaping:
            self._shaping.latest = state["potentials"]


def _arrivals(result: Result) -> Ints:
    times, counts = zip(*result.arrivals, strict=True)
    return np.repeat(times, counts).argsort(kind="stable")
