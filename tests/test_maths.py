"""Losses, cells, statistics and schedules against values worked out on paper, or torch's own."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support import configure
from torch import distributions, tensor

import mahrl
from mahrl.core.context import Clock, Context
from mahrl.core.schedule import Schedule
from mahrl.learners.common import losses
from mahrl.learners.common.distributions import Gaussians, Softmaxes, mask_penalty
from mahrl.learners.common.optimizers import Adam, RMSprop
from mahrl.learners.off_policy.actions import Actions
from mahrl.learners.off_policy.d4pg import projected
from mahrl.learners.off_policy.learner import Task
from mahrl.networks.dense import Dense
from mahrl.networks.recurrent import Recurrent
from mahrl.policies.scaling import Moments
from mahrl.rollout.lockstep import roll_out


@pytest.mark.parametrize(
    ("optimizer", "reference"),
    [
        (Adam, torch.optim.Adam),
        (RMSprop, lambda *given: torch.optim.Adam(*given, (0.0, 0.99), 1e-5)),
    ],
)
def test_optimizers_match_torchs(optimizer, reference):
    ours, theirs = torch.ones(1, 5), torch.ones(1, 5, requires_grad=True)
    optimizer, reference = optimizer(ours, most_norm=9), reference([theirs], 0.1)
    for step in range(20):
        theirs.grad = torch.linspace(-1, 2, 5)[None] * (step - 7)
        optimizer.step(theirs.grad, 0.1)
        torch.nn.utils.clip_grad_norm_(theirs, 9)
        reference.step()
    torch.testing.assert_close(ours, theirs.detach())


def off_policy_learner(method):
    keys = configure("pendulum_td3", f"method.id={method}").method
    task = Task(lambda *sizes: Dense(sizes), learners=1, inputs=1, continuous=1)
    return keys.LEARNER(keys, task, Context(np.random.default_rng(0)))


def test_td3_targets():
    td3, action, normal = off_policy_learner("td3"), tensor([0, 0, 0.9]), tensor([1.0, -5, 1])
    assert td3.smoothed(action, normal).tolist() == pytest.approx([0.2, -0.4, 1])
    batch = SimpleNamespace(rewards=tensor([1.0, 1.0]), discounts=tensor([0.5, 0.0]))
    assert td3.target(batch, tensor([[4.0, 9.0], [6.0, 7.0]])).tolist() == [3, 1]


@pytest.mark.parametrize(
    ("reward", "discount", "expected"),
    [
        (0, 1, [0.5, 0.3, 0.2]),  # atoms that land on atoms keep their mass
        (0.5, 0.5, [0.45, 0.5, 0.05]),  # to 0.5, 1.5 and 2.5
        (3, 1, [0, 0.25, 0.75]),  # to 3, and twice past the end
        (-9, 0, [1, 0, 0]),
        (1, 0, [0.5, 0.5, 0]),
    ],
)
def test_the_projected_target(reward, discount, expected):
    atoms = tensor([[0.0, 2.0, 4.0]])
    target = projected(reward + discount * atoms, tensor([[0.5, 0.3, 0.2]]), atoms)
    assert target[0].tolist() == pytest.approx(expected)


def test_advantages_stop_at_an_episodes_end():
    errors, decay = tensor([[1.0, 2.0, 4.0, 8.0]]), tensor([[0.5, 0.0, 0.5, 0.5]])
    assert losses.advantages(errors, decay, 4).tolist() == [[2, 2, 8, 8]]


def test_the_clipped_surrogate_gains_no_more_once_the_ratio_has_moved_enough():
    config = configure("acrobot_ppo")
    ppo = config.method.LEARNER(config.method, config.spec, Context(np.random.default_rng(0)))
    now = SimpleNamespace(log_probabilities=tensor([2.0, 2.0, 0.5, 0.5, 1.1]).log())
    targets = SimpleNamespace(advantages=tensor([1.0, -1.0, 1.0, -1.0, 2.0]), log_probabilities=0)
    assert ppo.policy_loss(now, targets).tolist() == pytest.approx([-1.2, 2, -0.5, 0.8, -2.2])


def test_masked_choices():
    scores, choices = tensor([[1.0, 3, 9, 1, 1]]).log(), (slice(0, 3), slice(3, 5))
    mask = tensor([[True, True, False, True, True]])
    softmaxes = Softmaxes((scores + mask_penalty(mask))[None], choices, tensor([[[1, 3]]]))
    assert softmaxes.log_probability().exp().item() == pytest.approx(0.75 * 0.5)
    assert softmaxes.entropy().item() == pytest.approx(
        math.log(4) - 0.75 * math.log(3) + math.log(2)
    )
    assert Actions(0, choices, "cpu").best(scores, mask).tolist() == [[1, 3]]


def test_gaussians_match_torchs():
    mean, log_std, normal = tensor([[0.3, -1.0]]), tensor([[-0.5, 0.2]]), tensor([[1.0, -0.7]])
    plain = distributions.Normal(mean, log_std.exp())
    ours = Gaussians(mean[None], log_std[None], tensor([[[1.0, 0.0]]]), normal[None])
    assert ours.log_probability().item() == pytest.approx(plain.log_prob(normal)[0, 0].item())
    assert ours.entropy().item() == pytest.approx(plain.entropy()[0, 0].item())
    outputs = torch.cat([mean, log_std], dim=-1)[None]
    [action], [log_density], _ = off_policy_learner("sac").sample(outputs, normal)
    squashed = distributions.TransformedDistribution(plain, distributions.TanhTransform())
    torch.testing.assert_close(log_density, squashed.log_prob(action).sum(1, keepdim=True))


@pytest.mark.parametrize("cell", ["gru", "lstm"])
def test_cells_match_torchs(cell):
    torch.manual_seed(0)
    theirs = (torch.nn.GRUCell if cell == "gru" else torch.nn.LSTMCell)(2, 3).requires_grad_(False)
    x, h, c = torch.randn(4, 2), torch.randn(4, 3), torch.randn(4, 3)
    driven, fed_back = (
        x @ theirs.weight_ih.T + theirs.bias_ih,
        h @ theirs.weight_hh.T + theirs.bias_hh,
    )
    if cell == "gru":
        state, expected = h, theirs(x, h)
    else:
        order = [0, 1, 2, 3, 4, 5, 9, 10, 11, 6, 7, 8]  # torch has the output gate last
        driven, fed_back = driven[:, order], fed_back[:, order]
        state, expected = torch.cat([h, c], 1), torch.cat(theirs(x, (h, c)), 1)
    ours = Recurrent(cell, (2,), 3, 1).advance(driven.numpy(), fed_back.numpy(), state.numpy(), np)
    np.testing.assert_allclose(ours, expected, atol=1e-6)


@pytest.mark.parametrize("memory", ["dense", "lstm"])
def test_actors_sample_what_their_learners_think_they_do(memory):
    """If they agree, a taken action's mean log probability is minus the mean entropy."""
    method = {"id": "a2c", "envs": 16, "steps": 150, "network": memory, "initial_std": 0.3}
    method["normalise_observations"] = False
    domain = {"id": "toys:Crowd", "actions": ["discrete", "box", "multi"]}
    config = configure({"domain": domain, "method": method, "budget": {"generations": 1}})
    learners = config.method.optimizers(config.spec, Context(np.random.default_rng(0)))["learners"]
    learners.algorithm.weights[:, :-2] += 0.15 * torch.tensor(
        np.random.default_rng(1).normal(size=learners.algorithm.weights[:, :-2].shape)
    )
    job = config.plan().job(learners.ask(), 1, Clock())
    result = roll_out(job, config.method.policy(config.spec), config.domain.build())
    steps = learners.view(result.transitions, config.method.steps).steps
    seen = learners.algorithm.evaluate(learners.algorithm.weights, steps, 150)
    log_probabilities, entropies = seen.log_probabilities, seen.entropies
    for learner, acted in enumerate(steps.acted):
        assert -log_probabilities[learner][acted].mean().item() == pytest.approx(
            entropies[learner][acted].mean().item(), abs=0.08
        )


def test_running_moments_equal_those_of_all_the_counted_values():
    rng, moments = np.random.default_rng(0), Moments(2, 3)
    values, counted = rng.normal(50, 4, (2, 90, 3)), rng.random((2, 90)) < 0.7
    for part in np.split(np.arange(90), [1, 30]):
        moments.add(values[:, part], counted[:, part])
    for group in range(2):
        kept = values[group, counted[group]]
        np.testing.assert_allclose(
            moments.scaler()[:, group], [kept.mean(0), 1 / kept.std(0)], 1e-6
        )


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        ({"kind": "linear", "temperature": 2}, 1),
        ({"kind": "linear", "frames": 10, "floor": 0.25}, 0.25),
        ({"kind": "log", "temperature": 2}, 2 * (1 - math.log(1.25)) ** 2),
        ({"kind": "square"}, 2 * 0.75**2),
        ({"kind": "power", "temperature": 3}, 2 * 0.75**3),
        ({"kind": "annealing", "temperature": 3}, 6 / math.log(5)),
        ({"kind": "geometric", "temperature": 0.5}, 0.25),
        ({"kind": "geometric", "temperature": 0.5, "per": "episode"}, 1),
    ],
)
def test_schedules(keys, value):
    context = Context(None, clock=Clock(frames=25, generations=3, episodes=1), frame_horizon=100)
    assert context.now(Schedule(start=2, **keys)) == pytest.approx(value)


def test_schedules_merge_like_other_mappings_and_are_checked():
    epsilon = configure("cartpole_dqn", "method.epsilon.floor=0.2").method.epsilon
    assert (epsilon.start, epsilon.floor) == (1, 0.2)
    rate = configure("cartpole_dqn", "method.rate=0.5", "method.rate.kind=square").method.rate
    assert (rate.start, rate.kind) == (0.5, "square")
    for overrides, message in [
        (["method.epsilon=2"], "method.epsilon: should be less than or equal to 1"),
        (["method.rate.knd=log"], "did you mean 'method.rate.kind'"),
        (["method.rate.kind=geometric"], "method.rate.temperature: should be below 1"),
        (
            ["method.rate.kind=log", "budget={frames: null, seconds: 1}"],
            "method.rate: its schedule",
        ),
    ]:
        with pytest.raises(mahrl.InputError, match=message):
            configure("cartpole_dqn", *overrides)
