"""Advantage actor-critic (Mnih et al. 2016): one RMSprop step on all environments' steps."""

from collections.abc import Callable

from mahrl.core.context import Context
from mahrl.core.spec import Spec
from mahrl.learners.common.backend import Tensor, optimizers
from mahrl.learners.common.trainable import by_hand, gradient, leaf
from mahrl.learners.on_policy import gradients
from mahrl.learners.on_policy.actor_critic import (
    ActorCritic,
    Evaluation,
    Rollout,
    Steps,
    Targets,
    row_weights,
)
from mahrl.learners.on_policy.method import OnPolicy
from mahrl.schema import Count, changed


class A2CLearner(ActorCritic):
    """`now` is the present networks' view of some steps. Losses are [learners, rows, 1]."""

    def __init__(self, settings: OnPolicy, spec: Spec, context: Context) -> None:
        super().__init__(settings, spec, context)
        self.settings = settings
        self.optimizers["weights"] = self.new_optimizer()
        frozen = settings.layers_through(
            spec, settings.transfer.freeze if settings.transfer else None
        )
        inputs, outputs = self.actor.shapes[:frozen].T
        self._frozen = int((inputs + 1) @ outputs)

    def new_optimizer(self) -> optimizers.GradientOptimizer:
        return optimizers.RMSprop(self.weights, self.settings.gradient_norm)

    def policy_loss(self, now: Evaluation, targets: Targets) -> Tensor:
        return -targets.advantages * now.log_probabilities

    def loss(self, now: Evaluation, targets: Targets) -> Tensor:
        value_loss = (targets.returns - now.values).square()
        loss = self.policy_loss(now, targets) + self.settings.value_weight * value_loss
        bonus = self.now(self.settings.entropy)
        return loss - bonus * now.entropies if bonus else loss

    def update(self, rollout: Rollout) -> None:
        now, backward = self.forward(self.weights, rollout.steps)
        self.step(backward(rollout.targets(now.detached())))

    @by_hand(gradients.actor_critic)
    def forward(
        self, weights: Tensor, steps: Steps
    ) -> tuple[Evaluation, Callable[[Targets], Tensor]]:
        """Also a function from targets to the gradient of each learner's mean `loss`."""
        now = self.evaluate(own := leaf(weights), steps, self.settings.steps)
        return now, lambda aims: gradient(self.loss(now, aims) * row_weights(steps.acted), own)

    def minimise(self, losses: Tensor, acted: Tensor) -> None:
        """One step on each learner's mean loss over the rows in which it acted."""
        self.step(gradient(losses * row_weights(acted), self.leaf))

    def step(self, gradient: Tensor) -> None:
        if self.context.clock.generations < self.settings.warmup_generations:
            return
        if self._frozen:
            gradient[:, : self._frozen] = 0
        self.optimizers["weights"].step(gradient, self.now(self.settings.rate))


class A2C(OnPolicy):
    """Synchronous advantage actor-critic."""

    LEARNER = A2CLearner

    envs: Count = changed(OnPolicy, "envs", 12)
    steps: Count = changed(OnPolicy, "steps", 5)
