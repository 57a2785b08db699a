"""The off-policy updates again, with their gradients written out. See `by_hand`."""

from typing import Any

from mahrl.learners.common.backend import Tensor, torch
from mahrl.learners.common.distributions import softmax_vjp
from mahrl.learners.common.losses import masked


def critic(learner: Any, batch: Any, seen: Tensor, target: Tensor) -> Tensor:
    """For a squared error, or over D4PG's atoms, a cross-entropy."""
    q, backward = learner.critic.vjp(seen, learner.taken(batch))
    on_q = 2 * (q - target) if q.shape[-1] == 1 else q.softmax(dim=-1) - target
    learner.critic.step(backward(on_q * batch.weights), learner.now(learner.settings.critic_rate))
    return q  # type: ignore[no-any-return]


def q_network(learner: Any, batch: Any, target: Tensor) -> Tensor:
    values, backward = learner.actor.vjp(batch.observations)
    q: Tensor = learner.q_of(values, taken := learner.actions.places(batch.actions))
    on_q = (2 * (q - target) * batch.weights).expand_as(taken)
    on_values = masked(torch.zeros_like(values).scatter_(2, taken, on_q), learner.own_actions)
    learner.actor.step(backward(on_values), learner.now(learner.settings.rate))
    return q


def deterministic_actor(learner: Any, batch: Any, seen: Tensor) -> None:
    settings, actions, rows = learner.settings, learner.actions, seen.shape[1]
    outputs, to_weights = learner.actor.vjp(batch.observations)
    chosen = actions.greedy(outputs, batch.mask)
    action, to_chosen = _as_actions(learner, batch.observations, chosen)
    q, to_action = learner.first_critic.vjp(seen, action, to_last=True)
    if q.shape[-1] == 1:
        on_q = torch.full_like(q, -1 / rows)
    else:
        on_q = q.softmax(dim=-1) * (learner.value(q) - learner.atoms) / rows
    on_chosen = to_chosen(to_action(on_q))
    on_outputs = torch.addcmul(on_chosen, on_chosen * chosen, chosen, value=-1)  # through tanh
    for choice in actions.choices:
        own = slice(actions.continuous + choice.start, actions.continuous + choice.stop)
        chances = outputs[..., own].masked_fill(~batch.mask[..., choice], -1e9).softmax(dim=-1)
        on_outputs[..., own] = softmax_vjp(chances, on_chosen[..., own])
    on_outputs.add_(outputs, alpha=2 * settings.saturation_penalty / rows)
    gradient = to_weights(masked(on_outputs, learner.own_outputs))
    learner.actor.step(gradient, learner.now(settings.actor_rate))


def soft_actor(learner: Any, observations: Tensor, normal: Tensor, alpha: Tensor) -> Tensor:
    outputs, to_weights = learner.actor.vjp(observations)
    chosen, log_pi, log_std = learner.sample(outputs, normal)
    action, to_chosen = _as_actions(learner, observations, chosen)
    q, to_action = learner.critic.vjp(observations, action, to_last=True)
    first_is_lower = q[0] <= q[1]
    on_action = torch.add(
        *to_action(-torch.cat([first_is_lower, ~first_is_lower]).float()).chunk(2)
    )
    on_mean = to_chosen(on_action) * (1 - chosen.square()) + 2 * alpha * chosen
    on_log_std = (on_mean * log_std.exp() * normal - alpha) * (log_std == outputs.chunk(2, 2)[1])
    on_outputs = torch.cat([masked(x, learner.own_outputs) for x in (on_mean, on_log_std)], dim=2)
    rate = learner.now(learner.settings.actor_rate)
    learner.actor.step(to_weights(on_outputs / outputs.shape[1]), rate)
    return log_pi  # type: ignore[no-any-return]


def _as_actions(learner: Any, observations: Tensor, chosen: Tensor) -> tuple[Tensor, Any]:
    """`as_actions`, and the way back through it."""
    chosen, lower = masked(chosen, learner.own_outputs), learner.task.lower
    if lower is None:
        return chosen, lambda on_actions: on_actions
    outputs, backward = lower.vjp(observations, chosen, to_last=True)
    actions, own = outputs.tanh(), learner.own_actions
    return masked(actions, own), lambda on: backward(masked(on * (1 - actions.square()), own))
