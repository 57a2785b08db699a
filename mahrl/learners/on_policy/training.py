"""Learning from each generation's own segment: A2C, and A3C as a change to its step."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mahrl.core.arrays import Array, Ints, State
from mahrl.core.context import Context
from mahrl.core.spec import Spec
from mahrl.jobs import Result, Table
from mahrl.learners.common import losses
from mahrl.learners.common.optimizers import Adam, GradientOptimizer, RMSprop
from mahrl.learners.imitation.shaping import LookBack
from mahrl.learners.on_policy.actor_critic import Evaluation, Steps
from mahrl.learners.on_policy.batches import ActorCritics, View, shares_of
from mahrl.learners.on_policy.settings import A3CSettings, OnPolicySettings
from mahrl.policies.scaling import ObservationScaler

LEVEL_FRAMES = 10_000  # about how many the level of the values is averaged over
PRETRAINING_RATE = 1e-3
WEIGHTS_AT_ONCE = 2**21  # in the gradients of A3C's actors


class Share(NamedTuple):
    """An evaluation whose gradient is that of so many updates, one after another."""

    seen: Evaluation
    pick: Callable[[Tensor], Tensor]  # its rows, from a column of the whole segment
    updates: int


class Assessment(NamedTuple):
    """A segment under the weights that played it. Tensors are [learners, rows, *]."""

    values: Tensor
    memory: Tensor
    entropies: Tensor
    shares: list[Share]


class A2C(ActorCritics):
    """One RMSprop step on all environments' segments together."""

    settings: OnPolicySettings

    def __init__(
        self,
        settings: OnPolicySettings,
        spec: Spec,
        scaler: ObservationScaler | None,
        context: Context,
    ) -> None:
        super().__init__(settings, spec, scaler, context)
        self.stack.optimizers["weights"] = self._new_optimizer()
        self._shaping = LookBack(settings.shaping, settings.gamma) if settings.shaping else None
        frozen = settings.layers_through(
            spec, settings.transfer.freeze if settings.transfer else None
        )
        inputs, outputs = self.stack.actor.shapes[:frozen].T
        self._frozen = int((inputs + 1) @ outputs)
        self._first: list[list[Table]] = []  # the first samples' frames and streams

    def _new_optimizer(self) -> GradientOptimizer:
        return RMSprop(self.stack.weights, self.settings.gradient_norm)

    def _take_note(self, view: View, seen: Assessment) -> None:
        """Of its own segment, before it learns from that."""

    def mode(self) -> AbstractContextManager[None]:
        """Dense networks on the CPU need no autograd, and small operations are quicker without."""
        return torch.inference_mode(not self.stack.needs_autograd)

    def tell(self, result: Result) -> None:
        with self.mode():
            view = self.view(result.transitions, self.settings.steps, self.streams(result))
            rewards = self.scaled(view.streams)
            rewards = rewards + self._shaping(view.streams) if self._shaping else rewards
            seen = self._assess(view, self._order(result))
            self._take_note(view, seen)
            generations = self.context.clock.generations
            pace = max(1 / (generations + 1), min(result.frames / LEVEL_FRAMES, 0.5))
            advantages, returns = self._targets(view, seen, rewards, pace)
            if not self._warming_up:
                self._improve(view, seen, advantages, returns)
            elif self.settings.critic_pretraining:
                self._first.append([view.frames, view.streams])
            columns = torch.cat([returns - advantages, advantages.square(), seen.entropies], dim=2)
            means = (columns * shares_of(view.steps.acted)).sum(dim=1).tolist()
        self._metrics = [dict(zip(("value", "loss", "entropy"), row, strict=True)) for row in means]
        self.restate("value", view.streams["next_times"] - 1, view.streams["acted"])
        self.stack.check(self.groups.names, [loss for _, loss, _ in means], "learner", "method")

    @property
    def _warming_up(self) -> bool:
        return self.context.clock.generations < self.settings.warmup_generations

    def update(self) -> None:
        """Once the first samples are in, the critics learn from them, a segment at a time."""
        if self._warming_up or not self._first:
            return
        optimizer, segments, self._first = Adam(self.stack.weights), self._first, []
        for number in self.context.rng.integers(
            len(segments), size=self.settings.critic_pretraining
        ):
            frames, streams = segments[number]
            view = self.view(frames, self.settings.steps, streams)
            seen, shares = self.evaluate(view), shares_of(view.steps.acted)
            gains = self._targets(view, seen, self.scaled(streams), pace=0)[0]
            optimizer.step(seen.gradient(-2 * gains * shares, 0 * gains, None), PRETRAINING_RATE)

    def relive(self, frames: Table) -> None:
        """Learn from someone else's segments, whose rewards are `paid`, as if they were its own."""
        with self.mode():
            view = self.view(frames, self.settings.steps)
            seen = self._assess(view, np.arange(view.envs))
            self.reward_scaler.glimpse(view.streams)
            rewards = self.scaled(view.streams)
            self._improve(view, seen, *self._targets(view, seen, rewards, pace=0))

    def _assess(self, view: View, order: Ints) -> Assessment:
        seen = self.evaluate(view)
        whole = Share(seen, lambda column: column, 1)
        return Assessment(seen.values, seen.memory, seen.entropies(), [whole])

    def _targets(
        self, view: View, seen: Assessment | Evaluation, rewards: Array, pace: float
    ) -> tuple[Tensor, Tensor]:
        """Advantages and returns. Untransformed values are first levelled, `pace` of the way."""
        settings, streams, rows, acted = self.settings, view.streams, self.rows, view.steps.acted
        discounts = np.float32(settings.gamma) * ~streams["terminated"]
        going_on = streams["acted"] & ~streams["truncated"]
        decay = rows(discounts * going_on * np.float32(settings.gae_lambda))
        following = self.as_returns(self.following(view, seen.values, seen.memory))
        values, paid = self.as_returns(seen.values), rows(rewards.astype(np.float32))
        errors = torch.addcmul(paid, rows(discounts), following) - values
        if pace and not settings.transformed_bellman:
            shares, leaks = shares_of(acted), rows(1 - discounts)
            means = (errors * shares).sum(dim=1), (leaks * shares).sum(dim=1)
            shift = self.stack.level(*means, pace)[:, None]
            values, errors = values + shift, errors - leaks * shift
        advantages = losses.advantages(errors * acted, decay, view.length)
        returns = self.as_values(advantages + values)
        if settings.transformed_bellman:
            advantages = (returns - seen.values) * acted
        return advantages, returns

    def _order(self, result: Result) -> Ints:
        """Of the actors' updates, where each has its own."""
        return np.arange(self.settings.envs)

    def _improve(self, view: View, seen: Assessment, advantages: Tensor, returns: Tensor) -> None:
        for own, pick, updates in seen.shares:
            gains, shares = pick(advantages), shares_of(pick(view.steps.acted))
            for gradient in self.gradient(own, gains, gains, shares).chunk(updates):
                self.descend(gradient)

    def descend(self, gradient: Tensor) -> None:
        if self._warming_up:  # an auxiliary learner's gradient
            return
        if self._frozen:
            gradient[:, : self._frozen] = 0
        self.stack.optimizers["weights"].step(gradient, self.context.now(self.settings.rate))

    def state(self) -> State:
        potentials = self._shaping.latest if self._shaping else None
        return super().state() | {"potentials": potentials, "first": self._first}

    def load(self, state: State) -> None:
        super().load(state)
        self._first = state["first"]
        if self._shaping:
            self._shaping.latest = state["potentials"]


class A3C(A2C):
    """Each actor's gradient is taken at the weights it played with, and moves the present ones.

    In the fixed order, actor n's gradient is n updates old.
    """

    settings: A3CSettings

    def _order(self, result: Result) -> Ints:
        if self.settings.order == "fixed":
            return super()._order(result)
        times, counts = zip(*result.arrivals, strict=True)
        return np.repeat(times, counts).argsort(kind="stable")

    def _assess(self, view: View, order: Ints) -> Assessment:
        """Each actor's rows go through their own copy of the networks, a few actors at a time."""
        played, shares = self.stack.weights.clone(), []
        in_order = torch.from_numpy(order).to(self.context.device)
        for actors in in_order.split(max(WEIGHTS_AT_ONCE // played.numel(), 2)):
            pick = partial(_by_actor, actors, view.envs, view.length)
            copies, steps = (
                played.expand(len(actors), -1, -1).flatten(0, 1),
                Steps(*map(pick, view.steps)),
            )
            shares.append(Share(self.stack.evaluate(copies, steps, view.length), pick, len(actors)))
        columns = [
            torch.cat([seen.values, seen.entropies(), seen.memory], dim=2) for seen, _, _ in shares
        ]
        apart = torch.cat(columns).unflatten(0, (view.envs, -1)).unflatten(2, (view.length, -1))
        whole = apart[in_order.argsort()].movedim(0, 2).flatten(1, 3)
        return Assessment(whole[..., :1], whole[..., 2:], whole[..., 1:2], shares)


def _by_actor(actors: Tensor, envs: int, length: int, column: Tensor) -> Tensor:
    """[actors * learners, an actor's rows, *]"""
    learners, rows, width = column.shape
    apart = column.reshape(learners, length, envs, rows // (length * envs), width)
    return apart.movedim(2, 0).index_select(0, actors).flatten(0, 1).flatten(1, 2)
