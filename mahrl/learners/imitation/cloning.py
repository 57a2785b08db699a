"""Supervised learning from demonstrations: the method `clone`, and a teacher's pretraining."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from mahrl.core.arrays import Array, Doubles, Metrics
from mahrl.core.context import Context
from mahrl.core.spec import Spec
from mahrl.jobs import Result, Table
from mahrl.learners.common.distributions import Sigmoids, mask_penalty
from mahrl.learners.common.optimizers import Adam
from mahrl.learners.common.reward_scaling import RewardScaler
from mahrl.learners.common.trainable import gradient
from mahrl.learners.imitation.settings import Pretraining
from mahrl.learners.on_policy.actor_critic import ActorCritic, Evaluation, row_weights
from mahrl.learners.on_policy.batches import ActorCritics, View
from mahrl.learners.on_policy.settings import ActorCriticMethod
from mahrl.optimizer import Archive
from mahrl.policies.scaling import ObservationScaler

_PAID = ("rewards", "acted", "terminated", "truncated", "next_times")


class Cloning(ActorCritics):
    SAVED = ActorCritics.SAVED | {"demonstrations": "_frames"}

    def __init__(
        self,
        settings: ActorCriticMethod,
        pretraining: Pretraining,
        spec: Spec,
        scaler: ObservationScaler | None,
        context: Context,
    ) -> None:
        super().__init__(settings, spec, ActorCritic(settings, spec, context), scaler)
        self._pretraining, self._frames = pretraining, Table()
        self.algorithm.optimizers["weights"] = Adam(self.algorithm.weights)
        if pretraining.heads == "one_versus_all":
            self.algorithm.heads = Sigmoids
        if pretraining.loss == "actions":
            self.reward_scaler, self.learning_parts = RewardScaler(), [self.algorithm]
        # Made certain, the one option of a choice that an agent lacks has nothing to teach.
        padding = (spec.action_mask & ~spec.own_outputs[:, spec.continuous :])[self.groups.members]
        self._certain = -mask_penalty(torch.from_numpy(~padding[:, :1])).to(context.device)

    def view(self, frames: Table, length: int = 1, streams: Table | None = None) -> View:
        view = super().view(frames, length, streams)
        return view._replace(steps=view.steps._replace(penalty=view.steps.penalty + self._certain))

    def load_sources(self, archive: Archive) -> None:
        frames = self.demonstrated(archive)
        streams = self.groups.streams({name: frames[name] for name in _PAID}, 1)
        self.reward_scaler.add(streams)
        # What follows a truncation is worth nothing, once scaled.
        offsets = self.reward_scaler.offsets(streams["next_times"])
        tails = self.settings.gamma * self.groups.by_agent(offsets)
        rewards = frames["rewards"] + tails * (frames["truncated"] & ~frames["terminated"])
        self._frames = frames | {"returns": self.returns(frames, rewards)}
        for batch in self.in_batches(frames):
            self.measure_states(batch)
            if self.scaler:
                self.scaler.add(batch)

    @cached_property
    def _cumulative_chances(self) -> Doubles:
        """[frames] When balanced, each distinct discrete action weighs the same in all."""
        acted = self._frames["acted"]
        weights: Array = np.ones(len(acted))
        if self._pretraining.sampling == "balanced":
            choices = self._frames["actions"][acted][:, self.spec.continuous :]
            _, kinds, counts = np.unique(choices, axis=0, return_inverse=True, return_counts=True)
            weights = np.bincount(acted.nonzero()[0], 1 / counts[kinds.ravel()], len(acted))
        return np.cumsum(weights / weights.sum())

    def loss(self, now: Evaluation, advantages: Tensor) -> Tensor:
        """[learners, rows, 1]"""
        kind, loss = self._pretraining.loss, -now.log_probabilities
        if kind == "actor_critic":
            # On fixed data, a negative advantage would push a log probability down forever.
            bonus = self.context.now(self.settings.entropy) * now.entropies
            loss = loss * (1 + advantages.detach().relu()) - bonus
        return (
            loss if kind == "actions" else loss + self.settings.value_weight * advantages.square()
        )

    def update(self) -> None:
        settings, stack, chances = self._pretraining, self.algorithm, self._cumulative_chances
        length = self.settings.steps if stack.actor.memory_size else 1
        # Deviations are not fitted, and nor is a critic that no loss reaches.
        end = sum(stack.sizes[: 1 if settings.loss == "actions" else 2])
        totals = torch.zeros(len(self.groups), 2, device=self.context.device)
        for _ in range(settings.updates):
            starts = chances.searchsorted(self.context.rng.random(-(-settings.batch // length)))
            view = self.view(self.runs(self._frames, starts, length), length)
            now, weights = self.evaluate(view, to_learn=True), row_weights(view.steps.acted)
            advantages = self.advantages(view, now)
            step = gradient(self.loss(now, advantages) * weights, stack.leaf)
            step.add_(stack.weights, alpha=settings.l2)[:, end:] = 0
            stack.optimizers["weights"].step(step, settings.rate)
            with torch.no_grad():
                columns = torch.cat([-now.log_probabilities, advantages.square()], dim=2)
                totals += (columns * weights).sum(dim=1)
        means = (totals / settings.updates).tolist()
        names = ["loss", "value_loss"][: 1 + (settings.loss != "actions")]
        self._metrics: list[Metrics] = [dict(zip(names, row, strict=False)) for row in means]
        stack.check(self.groups.names, [row[0] for row in means], "learner", "method.pretraining")

    def tell(self, result: Result) -> None:
        """Its own episodes only show how it is doing."""
