"""Every learner on a GPU. All are skipped on a machine without one."""

import pytest
import torch
from support import ROOT, outcome, train_small
from test_methods import BOXES, MIXED, SELECTING, train

import mahrl

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

CUDA = "device=cuda"


@pytest.mark.parametrize(
    ("method", "actions"),
    [
        *((method, "box") for method in ("ppo", "a2c", "ddpg", "td3", "sac", "d4pg")),
        *((method, "multi") for method in ("a3c", "dqn", "mappo", "matd3", "maddpg", "merl")),
    ],
)
def test_the_best_action_is_learned(method, actions):
    frames = 5000 if method in ("ppo", "a2c", "a3c", "mappo") else 1000
    assert train("Match", method, frames, CUDA, actions=actions).summary["test"]["return"] > -0.15


def test_skills_and_selectors_learn():
    run = mahrl.train("rover_2uav", [CUDA, "method.selector=both", "budget.score=0.95"], quiet=True)
    assert run.summary["test"]["success"] > 0.9


@pytest.mark.parametrize(
    ("method", "overrides", "keys"),
    [
        ("mappo", ["method.network={id: lstm, units: 4}"], MIXED),
        ("ppo", [f"method.network={ROOT}/examples/own_parts.py:Residual"], MIXED),
        ("matd3", ["method.replay=prioritised"], MIXED),
        ("acktr", ["method.curiosity=true"], MIXED),
        ("d4pg", [], BOXES),
        ("ccea", ["method.credit={id: fitness_critic, updates: 2}"], {}),
        ("hierarchical", SELECTING, BOXES | {"skills": True}),
    ],
)
def test_a_resume_equals_an_unbroken_run(method, overrides, keys):
    broken = train("Crowd", method, 5000, CUDA, *overrides, "budget.generations=3", **keys)
    mahrl.resume(broken.path, ["budget.generations=7"], quiet=True)
    unbroken = train("Crowd", method, 5000, CUDA, *overrides, "budget.generations=7", **keys)
    assert outcome(broken) == outcome(unbroken)


def test_a_run_moves_between_devices():
    run = train_small(CUDA, "budget.generations=3")
    mahrl.resume(run.path, ["device=cpu", "budget.generations=5"], quiet=True)
    mahrl.resume(run.path, [CUDA, "budget.generations=8"], quiet=True)
    assert run.summary["generations"] == 8


def test_the_picture_task_is_learned():
    run = mahrl.train(ROOT / "examples/catch.yaml", [CUDA], quiet=True)
    assert run.summary["test"]["return"] == 1


@pytest.mark.parametrize("method", ["a3c", "ppo"])
def test_every_aid_at_once_resumes_on_pictures(method):
    mahrl.record(f"{ROOT}/examples/catch.py:Catch", "shown", by="random", episodes=3, quiet=True)
    keys = dict.fromkeys(["transfer", "advice", "shaping", "self_imitation", "refresh"], True)
    keys |= {"id": method, "convolutions": [[8, 3, 3]], "network": "lstm", "envs": 4, "steps": 8}
    keys |= {"demonstrations.source": "shown", "pretraining.updates": 3, "demo_actors.until": 999}

    def run(generations):
        more = [CUDA, f"method={keys}", f"budget.generations={generations}"]
        return mahrl.train(ROOT / "examples/catch.yaml", more, quiet=True)

    assert outcome(mahrl.resume(run(3).path, ["budget.generations=6"], quiet=True)) == outcome(
        run(6)
    )
