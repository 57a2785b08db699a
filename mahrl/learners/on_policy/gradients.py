"""The gradient of A2C's and PPO's losses, written out. See `by_hand`."""

from collections.abc import Callable
from typing import Any

from mahrl.learners.common.backend import Tensor, autograd, torch
from mahrl.learners.common.distributions import Gaussians, joined, softmax_vjp
from mahrl.learners.common.losses import masked
from mahrl.learners.on_policy.actor_critic import Evaluation, Steps, Targets, row_weights


def actor_critic(
    learner: Any, weights: Tensor, steps: Steps
) -> tuple[Evaluation, Callable[[Targets], Tensor]]:
    settings, share = learner.settings, row_weights(steps.acted)
    actor, critic, log_std = weights.split_with_sizes(learner.sizes, dim=1)
    outputs, to_actor = autograd.vjp(learner.actor, actor, steps.inputs)
    values, to_critic = autograd.vjp(learner.critic, critic, steps.for_critics)
    parts = learner.distributions(outputs, log_std, steps)
    now = Evaluation(values.view_as(share), parts, steps.memory)

    def backward(targets: Targets) -> Tensor:
        gain, bonus = targets.advantages, learner.now(settings.entropy)
        if hasattr(settings, "clip"):
            ratio = (now.log_probabilities - targets.log_probabilities).clamp_(max=50).exp_()
            clip, gain = learner.now(settings.clip), ratio * gain
            gain.masked_fill_(gain > ratio.clamp_(1 - clip, 1 + clip).mul_(targets.advantages), 0)
        on_log, on_outputs, on_log_std = (gain * share).neg_(), [], []
        for each in parts:
            if isinstance(each, Gaussians):
                on_outputs.append(masked(on_log * each.deviations * each.precision, each.own))
                on_spread = (on_log * (each.deviations.square() - 1)).sub_(share, alpha=bonus)
                on_log_std.append(masked(on_spread, each.own).sum(dim=1))
                continue
            chances, taken = each.logs.exp(), each.taken
            on_outputs.append((chances * -on_log).scatter_add_(2, taken, on_log.expand_as(taken)))
            for own in each.choices if bonus else ():
                on_entropy = softmax_vjp(chances[..., own], each.logs[..., own])
                on_outputs[-1][..., own].addcmul_(on_entropy, share, value=bonus)
        on_values = (now.values - targets.returns).mul_(share).mul_(2 * settings.value_weight)
        return torch.cat([to_actor(joined(on_outputs)), to_critic(on_values), *on_log_std], dim=1)

    return now, backward
