"""Losses and algorithms from a user's file."""

from pathlib import Path

import numpy as np
import pytest
from support import ROOT, outcome, train_on

import mahrl

KL_PPO, SOFT_Q = f"{ROOT}/examples/kl_ppo.py:PenalisedPPO", f"{ROOT}/examples/soft_q.py:SoftQ"


def test_a_kl_penalty_holds_ppo_back_and_without_it_the_subclass_is_ppo():
    def entropy(method, *keys):
        run = train_on("Dial", method, 4000, *keys)
        return [row["entropy/agent_0"] for row in run.metrics if "entropy/agent_0" in row][-1]

    assert entropy(KL_PPO, "method.kl_weight=0") == pytest.approx(entropy("ppo"), abs=0.01)
    assert entropy(KL_PPO, "method.kl_weight=100") > entropy("ppo") + 0.05


def test_a_new_off_policy_method_learns_resumes_and_exports():
    whole = train_on("Dial", SOFT_Q, 2500, "test.every=500")
    assert whole.summary["test"]["miss"] < 0.1
    part = train_on("Dial", SOFT_Q, 1500, "test.every=500")
    assert outcome(mahrl.resume(part.path, ["budget.frames=2500"], quiet=True)) == outcome(whole)
    mahrl.export(whole.path, "team.onnx")
    assert Path("team.onnx").stat().st_size


@pytest.mark.parametrize("name", ["DQN", "TD3", "SAC"])
def test_a_subclass_that_changes_a_loss_never_gets_the_written_out_gradient(name):
    Path("still.py").write_text(
        f"from mahrl.learners.off_policy.{name.lower()} import {name}, {name}Learner\n"
        f"class StillLearner({name}Learner):\n"
        "    def critic_loss(self, q, *more): return 0 * q.sum(dim=-1, keepdim=True)\n"
        "    def actor_loss(self, q, *more): return 0 * q.view(-1, *q.shape[-3:]).sum(dim=0)\n"
        f"class Still({name}):\n    LEARNER = StillLearner\n"
    )
    run = train_on("Dial", "still.py:Still", 1400, f"domain.smooth={name != 'DQN'}")
    first, last = (mahrl.load(run.path, at).parameters["members"] for at in (0, "last"))
    np.testing.assert_array_equal(first, last)


def test_a_learner_logs_a_metric_of_its_own_and_mappo_keeps_its_defaults():
    method = KL_PPO.replace("PenalisedPPO", "PenalisedMAPPO")
    rows = train_on("Contest", method, 3000, "domain.payoff=[[1,1],[1,1]]").metrics
    assert 0 < rows[1]["kl/dog"] < 0.1


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("dim=2, keepdim=True", "dim=2", r"losses should have the shape \[..., 1\]"),
        ('{"epsilon"', '{"sigma"', "exploration gave sigma"),
        ('"target_q"', '"actors"', "two tensors called 'actors'"),
    ],
)
def test_a_slip_that_would_silently_spoil_a_method_is_named(old, new, message):
    Path("slip.py").write_text((ROOT / "examples/soft_q.py").read_text().replace(old, new))
    with pytest.raises(mahrl.RunError, match=message):
        train_on("Dial", "slip.py:SoftQ", 1400)
