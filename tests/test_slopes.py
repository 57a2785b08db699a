"""Slopes that are written out, against autograd on the losses as the papers state them."""

import numpy as np
import pytest
import torch

from mahrl.core.context import Context
from mahrl.learners.common import losses
from mahrl.learners.off_policy import settings as settings
from mahrl.learners.off_policy.ddpg import D4PG, TD3
from mahrl.learners.off_policy.learner import Batch, Task
from mahrl.learners.off_policy.sac import SAC
from mahrl.networks.autograd import forward_in_torch, pullback
from mahrl.networks.dense import Dense

LEARNERS, ROWS, INPUTS = 2, 9, 3
LOWER = Dense((INPUTS + 1, 5, 2))


def build(inputs, outputs):
    return Dense((inputs, 7, outputs))


@pytest.mark.parametrize(
    ("kind", "choices", "goals"),
    [
        ("td3", (), 0),
        ("td3", (slice(0, 3),), 0),
        ("d4pg", (), 0),
        ("sac", (), 0),
        ("td3", (), 1),
        ("sac", (), 1),
    ],
)
def test_an_actors_gradient_is_that_of_its_loss(kind, choices, goals):
    torch.manual_seed(0)
    lower, options = torch.randn(LEARNERS, LOWER.size), 3 * len(choices)

    def through(inputs, given):
        actions, pull = pullback(LOWER, lower, torch.cat([inputs, given], 2), to_inputs=True)
        return actions, lambda slope: pull(slope)[..., INPUTS:]

    task = Task(build, LEARNERS, INPUTS, 2, choices)
    task = task._replace(goals=goals, through=through) if goals else task
    span = {"lowest_return": -100, "highest_return": 100}
    keys, new = {
        "td3": (settings.TD3Settings(actor_every=1, saturation_penalty=0.3), TD3),
        "d4pg": (settings.D4PGSettings(atoms=5, saturation_penalty=0.3, **span), D4PG),
        "sac": (settings.SACSettings(temperature=0.7), SAC),
    }[kind]
    learner, found = new(keys, task, Context(np.random.default_rng(0))), []
    learner.optimizers["actors"].step = lambda gradient, rate: found.append(gradient)
    seen, mask = torch.randn(LEARNERS, ROWS, INPUTS), torch.rand(LEARNERS, ROWS, options) < 0.7
    mask[..., :1], ones = True, torch.ones(LEARNERS, ROWS, 1)
    taken, normal = (
        torch.zeros(LEARNERS, ROWS, 2 + len(choices)),
        torch.randn(LEARNERS, ROWS, learner.normals),
    )
    learner.update(Batch(seen, mask, taken, ones, ones, seen, mask, ones, normal))

    actors = learner.tensors["actors"].clone().requires_grad_()
    drive = forward_in_torch(learner._actor, actors, seen)
    if kind == "sac":
        action, log_density = losses.squashed_sample(drive, normal.chunk(2, dim=2)[1])
        cost = 0.7 * log_density
    else:
        action, cost = drive[..., :2].tanh(), 0.3 * drive.square().sum(dim=2, keepdim=True)
    if choices:
        chances = drive[..., 2:].masked_fill(~mask, -torch.inf).softmax(dim=2)
        flags = torch.nn.functional.one_hot(chances.argmax(dim=2), 3)
        action = torch.cat([action, flags + chances - chances.detach()], dim=2)
    if goals:
        action = forward_in_torch(LOWER, lower, torch.cat([seen, action], dim=2))
    values = forward_in_torch(
        learner._critic, learner.tensors["critics"], torch.cat([seen, action], 2)
    )
    if kind == "d4pg":
        values = values.softmax(dim=2) @ torch.linspace(-100, 100, 5)[:, None]
    value = torch.minimum(*values.chunk(2)) if kind == "sac" else values[:LEARNERS]
    [wanted] = torch.autograd.grad((cost - value).sum() / ROWS, actors)
    torch.testing.assert_close(found[0], wanted, atol=1e-4, rtol=1e-4)
