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
        "    def actor_loss(self, q, *more): return 0 * q.sum(dim=0)\n"
        f"class Still({name}):\n    LEARNER = StillLearner\n"
    )
    run = train_on("Dial", "still.py:Still", 1400, f"domain.smooth={name != 'DQN'}")
    first, last = (mahrl.load(run.path, at).parameters["members"] for at in (0, "last"))
    np.testing.assert_array_equal(first, last)
