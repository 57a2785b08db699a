"""A3C (Mnih et al. 2016): each actor's gradient of A2C's loss is a step of its own."""

from functools import partial
from typing import Literal

import numpy as np

from mahrl.learners.common.backend import Tensor, torch
from mahrl.learners.on_policy.a2c import A2CLearner
from mahrl.learners.on_policy.actor_critic import Outputs, Rollout, Steps, Targets
from mahrl.learners.on_policy.method import OnPolicy
from mahrl.schema import Count, changed, key

WEIGHTS_AT_ONCE = 2**21  # in the gradients of the actors that go through the networks together


class A3CLearner(A2CLearner):
    """Each gradient is taken at the weights that its actor played with, and moves the present ones.

    In the fixed order, actor n's gradient is n updates old.
    """

    settings: A3C

    def update(self, rollout: Rollout) -> None:
        length, played, passes = self.settings.steps, self.weights.clone(), []
        as_they_came = self.settings.order == "arrival" and rollout.arrivals is not None
        order = rollout.arrivals if as_they_came else np.arange(rollout.envs)
        in_order = torch.tensor(order, device=self.context.device)
        for actors in in_order.split(max(WEIGHTS_AT_ONCE // played.numel(), 2)):
            pick = partial(_by_actor, actors, rollout.envs, length)
            copies = played.expand(len(actors), -1, -1).flatten(0, 1)
            passes.append((pick, *self.forward(copies, Steps(*map(pick, rollout.steps)))))

        apart = torch.cat([torch.cat(now.detached(), dim=2) for _, now, _ in passes])
        apart = apart.unflatten(0, (rollout.envs, -1)).unflatten(2, (length, -1))
        whole = apart[in_order.argsort()].movedim(0, 2).flatten(1, 3)
        targets = torch.cat(rollout.targets(Outputs(*whole.tensor_split([1, 2, 3], 2))), dim=2)

        for pick, _, backward in passes:
            for gradient in backward(Targets(*pick(targets).split(1, dim=2))).split(len(played)):
                self.step(gradient)


def _by_actor(actors: Tensor, envs: int, length: int, column: Tensor) -> Tensor:
    """[actors * learners, an actor's rows, *]"""
    learners, rows, width = column.shape
    apart = column.reshape(learners, length, envs, rows // (length * envs), width)
    return apart.movedim(2, 0).index_select(0, actors).flatten(0, 1).flatten(1, 2)


class A3C(OnPolicy):
    """Advantage actor-critic with stale gradients from many actors."""

    LEARNER = A3CLearner

    envs: Count = key(16, "Actors, each with an environment.")
    steps: Count = changed(OnPolicy, "steps", 20)
    order: Literal["fixed", "arrival"] = key(
        "fixed", "The order in which actors' gradients apply; `arrival` is not reproducible."
    )
