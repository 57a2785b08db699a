"""PPO (Schulman et al. 2017), and with a central critic, MAPPO (Yu et al. 2022)."""

from collections.abc import Iterator

import numpy as np

from mahrl.core.schedule import Rate
from mahrl.learners.common.backend import Tensor, optimizers, torch
from mahrl.learners.common.settings import CentralSettings, SharedBy
from mahrl.learners.on_policy.a2c import A2CLearner
from mahrl.learners.on_policy.actor_critic import Evaluation, Rollout, Steps, Targets, row_weights
from mahrl.learners.on_policy.method import OnPolicy
from mahrl.schema import Count, Positive, Share, changed, key

NOISE_FLOOR = 1e-3  # as a share of the returns' size


class PPOLearner(A2CLearner):
    """Epochs of Adam steps. `A2CLearner.loss` adds the value's loss and the entropy bonus."""

    settings: PPO

    def new_optimizer(self) -> optimizers.GradientOptimizer:
        return optimizers.Adam(self.weights, self.settings.gradient_norm)

    def policy_loss(self, now: Evaluation, targets: Targets) -> Tensor:
        # The limit keeps the ratio finite in rows where no agent acted, and no other gets near it.
        ratio = (now.log_probabilities - targets.log_probabilities).clamp(max=50).exp()
        clip, advantages = self.now(self.settings.clip), targets.advantages
        return -torch.minimum(ratio * advantages, ratio.clamp(1 - clip, 1 + clip) * advantages)

    def update(self, rollout: Rollout) -> None:
        played = self.evaluate(self.weights, rollout.steps, self.settings.steps)
        targets = rollout.targets(played.detached())
        for steps, own in self.minibatches(rollout.steps, targets):
            _, backward = self.forward(self.weights, steps)
            self.step(backward(own))

    def minibatches(self, steps: Steps, targets: Targets) -> Iterator[tuple[Steps, Targets]]:
        """Of every epoch. A stream's steps stay together under memory; a frame's, if central."""
        settings, rows = self.settings, steps.acted.shape[1]
        length = settings.steps if self.actor.memory_size else 1
        width = self.groups.members.shape[1] if settings.central else 1
        units = rows // (length * width)
        count = -(-units // max(settings.batch // (length * width), 1))
        if count == 1:
            yield from [(steps, standardised(targets, steps.acted))] * settings.epochs
        for _ in range(settings.epochs if count > 1 else 0):
            shuffled = self.context.rng.permutation(units) + units * np.arange(length)[:, None]
            for part in np.array_split(shuffled, count, axis=1):
                # Sorted, rows are quicker to gather.
                chosen = torch.from_numpy(np.sort(part).ravel()).to(self.context.device)
                some = Steps(*(_runs(each, rows // width, chosen) for each in steps))
                own = Targets(*(_runs(each, rows // width, chosen) for each in targets))
                yield some, standardised(own, some.acted)


def _runs(column: Tensor, count: int, chosen: Tensor) -> Tensor:
    """The `chosen` of so many equal runs of its rows."""
    learners, rows, width = column.shape
    if rows == count:
        return column.index_select(1, chosen)
    runs = column.reshape(learners, count, rows // count * width).index_select(1, chosen)
    return runs.view(learners, len(chosen) * (rows // count), width)


def standardised(targets: Targets, acted: Tensor) -> Targets:
    """With advantages whose mean is 0 and whose deviation is 1, for each learner."""
    weights = row_weights(acted)
    centred = targets.advantages - (targets.advantages * weights).sum(dim=1, keepdim=True)
    spread = (centred.square() * weights).sum(dim=1, keepdim=True).sqrt_().add_(1e-8)
    # Before any reward differs, advantages are rounding noise, which must not be blown up.
    spread += NOISE_FLOOR * (targets.returns.abs() * weights).sum(dim=1, keepdim=True)
    return targets._replace(advantages=centred / spread)


class PPO(OnPolicy):
    """Proximal policy optimisation."""

    LEARNER = PPOLearner

    envs: Count = changed(OnPolicy, "envs", 8)
    steps: Count = changed(OnPolicy, "steps", 128)
    rate: Rate = changed(OnPolicy, "rate", 5e-4)
    gae_lambda: Share = changed(OnPolicy, "gae_lambda", 0.95)
    gradient_norm: Positive | None = changed(OnPolicy, "gradient_norm", 0.5)
    epochs: Count = key(10, "Passes over each generation's frames.")
    batch: Count = key(256, "A learner's rows in each update; with memory, in whole segments.")
    clip: Rate = key(0.2, "How far the ratio of new to old probability may move from 1.")


class MAPPO(CentralSettings, PPO):
    """PPO with critics that read the whole team (Yu et al. 2022)."""

    shared_by: SharedBy = changed(PPO, "shared_by", "type")
