"""Every learner on a GPU. Without one, the quick tests run on the stand-in of card.py."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch
from card import Card
from support import ROOT, outcome, train_small
from test_methods import BOXES, MIXED, QUICK, SELECTING, train

import mahrl
from mahrl.learners.off_policy.learner import OffPolicyLearner

pytestmark = pytest.mark.usefixtures("_workers_in_process")

CUDA, HAS_ONE = "device=cuda", torch.cuda.is_available()
on_a_real_one = pytest.mark.skipif(not HAS_ONE, reason="needs a GPU")


@pytest.fixture(autouse=True)
def card(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    with nullcontext() if HAS_ONE else Card() as mode:
        yield mode


@on_a_real_one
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


@on_a_real_one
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
        ("d4pg", ["method.connected.pretraining=2", "method.forward_model.huber=1"], BOXES),
        ("sac", ["method={critic_pretraining: 2, hidden: [32, 32], precision: bfloat16}"], BOXES),
        ("a3c", ["method={warmup: 9, critic_pretraining: 2, agents: {big: {hidden: []}}}"], MIXED),
        ("dqn", [], {}),
        ("qmix", [], {}),
        ("merl", [], MIXED),
        ("ccea", ["method.credit={id: fitness_critic, updates: 2}"], {}),
        ("hierarchical", SELECTING, BOXES | {"skills": True}),
    ],
)
def test_a_resume_equals_an_unbroken_run(method, overrides, keys):
    if "updates_per_frame" in QUICK[method]:
        overrides = [*overrides, "method.updates_per_frame=0.05"]
    broken = train("Crowd", method, 5000, CUDA, *overrides, "budget.generations=3", **keys)
    mahrl.resume(broken.path, ["budget.generations=5"], quiet=True)
    unbroken = train("Crowd", method, 5000, CUDA, *overrides, "budget.generations=5", **keys)
    assert outcome(broken) == outcome(unbroken)


def test_a_run_moves_between_devices():
    run = train_small(CUDA, "budget.generations=3")
    mahrl.resume(run.path, ["device=cpu", "budget.generations=5"], quiet=True)
    mahrl.resume(run.path, [CUDA, "budget.generations=8"], quiet=True)
    assert run.summary["generations"] == 8


@on_a_real_one
def test_the_picture_task_is_learned():
    run = mahrl.train(ROOT / "examples/catch.yaml", [CUDA], quiet=True)
    assert run.summary["test"]["return"] == 1


@pytest.mark.parametrize("method", ["a3c", "ppo"])
def test_every_kind_of_imitation_at_once_resumes_on_pictures(method):
    mahrl.record(f"{ROOT}/examples/catch.py:Catch", "shown", by="random", episodes=3, quiet=True)
    keys = dict.fromkeys(["transfer", "advice", "shaping", "self_imitation", "refresh"], True)
    keys |= {"id": method, "convolutions": [[8, 3, 3]], "network": "lstm", "envs": 4, "steps": 8}
    keys |= {"demonstrations.source": "shown", "pretraining.updates": 3, "demo_actors.until": 999}

    def run(generations):
        more = [CUDA, f"method={keys}", f"budget.generations={generations}"]
        return mahrl.train(ROOT / "examples/catch.yaml", more, quiet=True)

    assert outcome(mahrl.resume(run(2).path, ["budget.generations=4"], quiet=True)) == outcome(
        run(4)
    )


@pytest.mark.parametrize(
    ("config", "overrides"),
    [
        ("power_puzzle_fractal", "{id: acktr, network: {id: fractal, channels: 4}, envs: 2}"),
        ("imitation_distance", "{envs: 2, steps: 20, distance_reward: {encoder: gru, updates: 2}}"),
    ],
)
def test_the_card_and_the_cpu_take_the_same_steps(config, overrides):
    keys = [f"method={overrides}", "domain.steps=20", "budget.generations=2", "test.episodes=1"]
    cpu, cuda = (
        mahrl.load(mahrl.train(config, [*keys, *more], quiet=True).path, "last").parameters
        for more in ([], [CUDA])
    )
    np.testing.assert_allclose(cuda["members"], cpu["members"], atol=2e-3)


@pytest.mark.skipif(HAS_ONE, reason="only the stand-in counts copies")
@pytest.mark.parametrize("method", ["sac", "d4pg", "matd3", "dqn"])
def test_batches_stay_on_the_card_through_their_updates(card, monkeypatch, method):
    learn, counts = OffPolicyLearner.learn, []

    def counted(self, batches):
        before, report = card.trips.total(), learn(self, batches)
        counts.append((len(batches), card.trips.total() - before))
        return report

    monkeypatch.setattr(OffPolicyLearner, "learn", counted)
    train(
        "Match",
        method,
        5000,
        CUDA,
        "budget.generations=5",
        actions="discrete" if method == "dqn" else "box",
    )
    assert set(counts) == {(32, 0)}
    assert card.trips["up"] > 0
