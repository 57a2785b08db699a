"""ACKTR (Wu et al. 2017): A2C's loss, with natural gradient steps in a trust region."""

from typing import Annotated

import numpy as np
from pydantic import Field

from mahrl.core.schedule import Rate
from mahrl.core.spec import Spec
from mahrl.errors import SettingError
from mahrl.learners.common.backend import Tensor, torch
from mahrl.learners.on_policy.a2c import A2CLearner
from mahrl.learners.on_policy.actor_critic import Rollout, Steps, row_weights
from mahrl.learners.on_policy.kronecker import Kronecker, factors
from mahrl.learners.on_policy.method import OnPolicy
from mahrl.schema import Count, Positive, Settings, Share, changed, key, section


class KroneckerSettings(Settings):
    kl: Positive = key(0.001, "The most that a step's squared length in the Fisher metric may be.")
    damping: Positive = key(0.01, "Added to the Fisher matrix's eigenvalues.")
    decay: Annotated[Share, Field(lt=1)] = key(0.99, "Of the factors' running means.")
    decompose_every: Count = key(10, "Generations between eigendecompositions.")
    momentum: Annotated[Share, Field(lt=1)] = key(0.9, "The decay of the steps' running mean.")


class ACKTRLearner(A2CLearner):
    settings: ACKTR

    def new_optimizer(self) -> Kronecker:
        networks = filter(None, (self.actor, self.critic))
        shapes = [shape for each in networks for shape in each.shapes.tolist()]
        self.uses_autograd = True  # the Fisher pass needs it anyway
        self.fisher = Kronecker(self.weights, shapes, self.settings.fisher)
        return self.fisher

    def update(self, rollout: Rollout) -> None:
        if rollout.arrivals is not None:  # only its own actions are samples of its policy
            self.measure_fisher(rollout.steps)
        super().update(rollout)

    def measure_fisher(self, steps: Steps) -> None:
        """By the likelihood of the actions taken, and of values with unit Gaussian noise."""
        actor, critic, log_std = self.weights.split_with_sizes(self.sizes, dim=1)
        noise = self.context.rng.standard_normal(steps.acted.shape, np.float32)
        normal, weights = torch.from_numpy(noise).to(actor.device), row_weights(steps.acted)

        def of_values(values: Tensor) -> Tensor:
            return values * normal

        def of_actor(outputs: Tensor) -> Tensor:
            own = outputs if self.critic else outputs[..., :-1]
            first, *rest = (d.log_probability() for d in self.distributions(own, log_std, steps))
            return sum(rest, first if self.critic else first + of_values(outputs[..., -1:]))

        found = factors(self.actor, actor, steps.inputs, of_actor, weights)
        if self.critic:
            found += factors(self.critic, critic, steps.inputs, of_values, weights)
        self.fisher.observe(found)


class ACKTR(OnPolicy):
    """A2C with Kronecker-factored natural gradients."""

    LEARNER = ACKTRLearner

    envs: Count = changed(OnPolicy, "envs", 16)
    steps: Count = changed(OnPolicy, "steps", 5)
    rate: Rate = changed(OnPolicy, "rate", 0.25)
    fisher: KroneckerSettings = section(KroneckerSettings, "The natural gradient.")

    def check_fit(self, spec: Spec) -> None:
        super().check_fit(spec)
        self.refuse_unused(["gradient_norm"], "has no part in acktr, whose steps fisher.kl limits")
        if self.networks(spec)[0].memory_size:
            reason = "acktr cannot factor a network with memory; a2c can train it"
            raise SettingError("network", reason)

    def learners_footprint(self, spec: Spec) -> dict[str, int]:
        networks = filter(None, self.networks(spec))
        sides = (int(side) + 1 for each in networks for side in each.shapes.flat)
        factors = 40 * len(self.groups(spec)) * sum(side**2 for side in sides)
        return super().learners_footprint(spec) | {"method.hidden": factors}
