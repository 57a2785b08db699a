"""PPO, as a change to A2C's step."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mahrl.core.arrays import Array
from mahrl.learners.common import losses
from mahrl.learners.common.optimizers import Adam, GradientOptimizer
from mahrl.learners.on_policy.actor_critic import Steps
from mahrl.learners.on_policy.batches import View, shares_of
from mahrl.learners.on_policy.settings import PPOSettings
from mahrl.learners.on_policy.training import A2C, Assessment

NOISE_FLOOR = 1e-3  # as a share of the returns' size


class Targets(NamedTuple):
    """Each is [learners, rows, 1], under the policy that played."""

    advantages: Tensor
    returns: Tensor
    log_probabilities: Tensor


class PPO(A2C):
    """Schulman et al. 2017: epochs of Adam steps on a clipped objective."""

    settings: PPOSettings

    def _new_optimizer(self) -> GradientOptimizer:
        return Adam(self.stack.weights, self.settings.gradient_norm)

    def _improve(self, view: View, seen: Assessment, advantages: Tensor, returns: Tensor) -> None:
        if not (self.bonuses or self._shaping or (varied := self.reward_scaler.has_varied()).all()):
            # They are only the critic's noise, and standardised they would ruin exploration.
            advantages = advantages * self.rows(varied[:, None, None])
        targets = Targets(advantages, returns, seen.shares[0].seen.log_probabilities())
        # What must stay together: a stream's steps under memory; a frame's rows, if central.
        settings, steps, rows = self.settings, view.steps, view.steps.acted.shape[1]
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
                self._step(*batch)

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

    def _step(self, steps: Steps, targets: Targets, shares: Tensor) -> None:
        seen = self.stack.evaluate(self.stack.weights, steps, self.settings.steps)
        # The limit keeps the ratio finite in rows where no agent acted, and no other gets near it.
        log_ratio = (seen.log_probabilities() - targets.log_probabilities).clamp_(max=50)
        clip = self.context.now(self.settings.clip)
        slope = losses.clipped_surrogate_slope(log_ratio, targets.advantages, clip)
        self.descend(self.gradient(seen, slope, targets.returns - seen.values, shares))


def _standardised(steps: Steps, targets: Targets) -> tuple[Steps, Targets, Tensor]:
    """A batch whose advantages have mean 0 and deviation 1 for each learner, with its shares."""
    shares = shares_of(steps.acted)
    centred = targets.advantages - (targets.advantages * shares).sum(dim=1, keepdim=True)
    spread = (centred.square() * shares).sum(dim=1, keepdim=True).sqrt_().add_(1e-8)
    # Before any reward differs, advantages are rounding noise, which must not be blown up.
    spread += NOISE_FLOOR * (targets.returns.abs() * shares).sum(dim=1, keepdim=True)
    return steps, targets._replace(advantages=centred / spread), shares
