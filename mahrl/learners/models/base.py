"""What the learners share that only serve others: models, encoders and fitness critics."""

from collections.abc import Iterable, Sequence
from typing import ClassVar

import numpy as np
from torch import Tensor

from mahrl.core.arrays import Metrics
from mahrl.core.context import Context
from mahrl.core.schedule import Schedule
from mahrl.groups import Groups
from mahrl.jobs import Result
from mahrl.learners.common.optimizers import Adam
from mahrl.learners.common.trainable import Trainable, gradient, leaf
from mahrl.networks.base import Network
from mahrl.optimizer import AuxiliaryLearner


class ModelLearner(AuxiliaryLearner):
    """Networks for each group that never act. They lie in one vector, which Adam trains."""

    SAVED: ClassVar = {"descents": "_stack"}

    def __init__(self, networks: Sequence[Network], groups: Groups, context: Context) -> None:
        self._all, self._groups, self._context = networks, groups, context
        drawn = [each.draw(len(groups), context.rng) for each in networks]
        self._stack = Trainable(context)
        self._metrics: Metrics = {}
        self._weights = self._stack.own("weights", np.concatenate(drawn, axis=1))
        self._stack.optimizers["weights"], self._leaf = Adam(self._weights), leaf(self._weights)
        self.learning_parts = [self._stack]

    def _minimise(self, losses: Tensor, rate: Schedule | float) -> None:
        """One step on their sum, which was computed from `_leaf`."""
        step = gradient(losses, self._leaf)
        self._stack.optimizers["weights"].step(step, self._context.now(rate))

    def _owned(self, weights: Tensor) -> list[tuple[Network, Tensor]]:
        shares = weights.split_with_sizes([each.size for each in self._all], dim=1)
        return [(each, own.contiguous()) for each, own in zip(self._all, shares, strict=True)]

    def _by_group(self, metric: str, values: Iterable[float]) -> Metrics:
        pairs = zip(self._groups.names, values, strict=True)
        return {f"{metric}/{name}": float(value) for name, value in pairs}

    def tell(self, result: Result) -> None:
        """One that pays a bonus has already heard."""

    def metrics(self) -> Metrics:
        return self._metrics
