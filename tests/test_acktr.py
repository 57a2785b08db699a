"""K-FAC against explicit matrices, and curiosity against what it should find surprising."""

import numpy as np
import pytest
import torch
from support import ROOT, configure, outcome
from test_imitation import maze_loop
from test_methods import BOXES, MIXED, train

import mahrl
from mahrl.core.spaces import Picture
from mahrl.learners.on_policy.acktr import KroneckerSettings
from mahrl.learners.on_policy.kronecker import Kronecker, factors
from mahrl.networks.convolution import Convolution, Convolutional
from mahrl.networks.dense import Dense

pytestmark = pytest.mark.usefixtures("_workers_in_process")


def test_a_step_equals_the_explicit_kronecker_solve():
    torch.manual_seed(0)
    weights, inputs, above = torch.randn(1, 8), torch.randn(1, 9, 3), torch.randn(1, 9, 2)
    start, gradient = weights.clone(), torch.randn(1, 8)
    optimizer = Kronecker(weights, [(3, 2)], KroneckerSettings(momentum=0))
    optimizer.observe(
        factors(Dense((3, 2)), weights, inputs, above.mul, torch.full((1, 9, 1), 1 / 9))
    )
    optimizer.step(gradient, 0.25)

    seen = torch.cat([inputs[0], torch.ones(9, 1)], dim=1)
    fisher = torch.kron(seen.T @ seen / 9, above[0].T @ above[0] / 9) + 0.01 * torch.eye(8)
    natural, step = torch.linalg.solve(fisher, gradient[0]), (start - weights)[0]
    torch.testing.assert_close(optimizer.natural(gradient)[0], natural, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(step / step.norm(), natural / natural.norm(), atol=1e-4, rtol=1e-4)
    assert step @ fisher @ step == pytest.approx(0.001, rel=1e-3)


def test_a_convolutions_factors_pool_its_places():
    layer = Convolution.over(Picture(1, 2, 3, True), filters=1, side=2, stride=1)
    network = Convolutional((layer,), Dense((2, 1)), 0)
    weights, picture = torch.tensor([[1.0, 1, 1, 1, 0, 2, 4, 0]]), torch.arange(1.0, 7)[None, None]
    (seen, errors), _ = factors(network, weights, picture, torch.clone, torch.ones(1, 1, 1))
    patches = torch.tensor([[1.0, 2, 4, 5, 1], [2, 3, 5, 6, 1]])
    assert torch.equal(seen[0], patches.T @ patches)
    assert errors.item() == (2**2 + 4**2) / 2


def test_acktr_learns_the_picture_task():
    keys = "{id: acktr, convolutions: [[8, 3, 3]], hidden: [32], steps: 7, gamma: 0.9}"
    damped = "method.fisher={damping: 1e-3, decompose_every: 20}"
    overrides = [f"method={keys}", damped, "workers=0", "budget.frames=4e4"]
    assert (
        mahrl.train(ROOT / "examples/catch.yaml", overrides, quiet=True).summary["test"]["return"]
        > 0.9
    )


def test_acktr_refuses_memory():
    with pytest.raises(mahrl.InputError, match=r"method\.network: acktr cannot factor"):
        configure("cartpole_acktr", "method.network=lstm")


@pytest.mark.parametrize(
    ("method", "keys"), [("acktr", MIXED), ("mappo", MIXED), ("dqn", {}), ("sac", BOXES)]
)
def test_a_curious_run_resumes_to_the_same_digest(method, keys):
    def run(generations):
        more = "method.curiosity.batch=20", f"budget.generations={generations}"
        return train("Crowd", method, 5000, *more, **keys)

    assert outcome(mahrl.resume(run(3).path, ["budget.generations=12"], quiet=True)) == outcome(
        run(12)
    )


def test_each_step_earns_its_own_surprise_which_fades_where_the_agent_has_been():
    keys = (
        "method={id: a2c, rate: 0, reward_weight: 0, steps: 20, curiosity: {rate: 3e-3, batch: 60}}"
    )
    with maze_loop(keys, generations=60) as loop:
        curious, learner = loop.optimizers["curiosity"], loop.optimizers["learners"]
        job = loop.plan.job(learner.ask(), 1, loop.counters)
        streams = learner.groups.streams(loop.play(job).transitions, 12)
    # In half of the envs, the agent now seems to jump to where another one is.
    streams["next_observations"][:, :, :6] = streams["next_observations"][:, ::-1, 6:]
    bonuses = curious.bonuses(streams)
    assert bonuses[..., :6].mean() > 5 * bonuses[..., 6:].mean() > 0
    first, last = (loop.figures[i]["curiosity_inverse_loss/agent_0"] for i in (0, -1))
    assert last < 0.6 * first < np.log(4)
