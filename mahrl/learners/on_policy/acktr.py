"""ACKTR (Wu et al. 2017): A2C, with natural gradient steps in a trust region."""

from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch

from mahrl.learners.common.distributions import joined
from mahrl.learners.common.optimizers import GradientOptimizer
from mahrl.learners.on_policy.batches import View, shares_of
from mahrl.learners.on_policy.kronecker import Kronecker, factors
from mahrl.learners.on_policy.settings import ACKTRSettings
from mahrl.learners.on_policy.training import A2C, Assessment


class ACKTR(A2C):
    settings: ACKTRSettings

    def _new_optimizer(self) -> GradientOptimizer:
        networks = filter(None, (self.stack.actor, self.stack.critic))
        shapes = [shape for each in networks for shape in each.shapes.tolist()]
        self._fisher = Kronecker(self.stack.weights, shapes, self.settings.fisher)
        return self._fisher

    def mode(self) -> AbstractContextManager[None]:
        return nullcontext()

    def _take_note(self, view: View, seen: Assessment) -> None:
        """The Fisher pass. The actions taken are the policy's samples; values get unit noise."""
        stack, steps, own = self.stack, view.steps, seen.shares[0].seen
        ones, shares = torch.ones_like(own.values), shares_of(steps.acted)
        on_outputs = [own.gaussians.slopes(ones, None)[0]] if own.gaussians else []
        on_outputs += [own.softmaxes.slopes(ones, None)] if own.softmaxes else []
        noise = self.context.rng.standard_normal(ones.shape, np.float32)
        on_values = torch.from_numpy(noise).to(ones.device)
        if stack.critic:
            critic = stack.weights[:, stack.actor.size : stack.networks_size]
            further = factors(stack.critic, critic, steps.inputs, on_values, shares)
        else:
            on_outputs, further = [*on_outputs, on_values], []
        actor = stack.weights[:, : stack.actor.size]
        self._fisher.observe(
            factors(stack.actor, actor, steps.inputs, joined(on_outputs), shares) + further
        )
