"""The score that a run reports is what it learned, with the budget that it was given."""

import numpy as np
import onnxruntime
import pytest
from support import SMALL, configure, outcome, train_on

import mahrl
from mahrl.loop import _merged


def test_a_policy_that_needs_chance_is_kept_scored_loaded_and_exported_with_it():
    run = train_on("Locked", "ppo", 6000, out="out")
    assert (run.summary["play"], run.summary["test"]["return"] > -6) == ("sampled", True)
    assert mahrl.evaluate("out")["return"] == run.summary["test"]["return"]
    team, seen = mahrl.load("out"), {"agent_0": np.ones(1)}
    assert {team.act(seen)["agent_0"] for _ in range(30)} == {0, 1}
    mahrl.export("out", "team.onnx")
    model = onnxruntime.InferenceSession("team.onnx")
    given = {"observations": np.ones((50, 1, 1), "f"), "action_mask": np.ones((50, 1, 2), bool)}
    [actions] = model.run(["actions"], given)
    assert set(actions.ravel()) == {0, 1}


def test_a_key_forces_either_way_and_greedy_play_is_kept_where_it_is_better():
    forced = train_on("Locked", "ppo", 3000, "play=greedy").summary
    assert (forced["play"], forced["test"]["return"]) == ("greedy", -30)
    assert train_on("Dial", "ppo", 5000).summary["play"] == "greedy"
    assert train_on("Dial", "ppo", 2000, "play=Sampled").summary["play"] == "sampled"
    with pytest.raises(mahrl.InputError, match="dqn learns no distribution"):
        train_on("Dial", "dqn", 2000, "play=sampled")


@pytest.mark.parametrize("seed", [1, 2])
def test_the_kept_team_is_not_far_behind_the_last_for_want_of_a_validation(seed):
    run = train_on("Tightrope", "dqn", 4000, f"seed={seed}")
    assert run.summary["test"]["return"] > 0.6 * mahrl.evaluate(run.path, at="last")["return"] > 10


def test_later_validations_play_more_episodes_and_are_rarer():
    def gaps(*keys):
        rows = train_on("Dial", "ccea", 9000, "method={population: 4, episodes: 1}", *keys).metrics
        return np.diff([row["generation"] for row in rows if "validation/return" in row])

    assert gaps()[[0, 8, 14]].tolist() == [10, 20, 40]
    assert set(gaps("validation.most_episodes=1")[:-2]) == {10}


@pytest.mark.parametrize(
    ("env", "method", "frames"),
    [
        ("Tightrope", "ccea", 20_000),
        ("Tightrope", "ppo", 5000),
        ("Tightrope", "random", 777),
        ("Locked", "ccea", 30_000),
        ("Locked", "ccea", 3000),  # less than one whole generation could take
        ("Locked", "a2c", 1234),
        ("Contest", "ppo", 3000),
    ],
)
def test_the_budget_is_nearly_spent_and_never_passed(env, method, frames):
    assert 0.95 * frames <= train_on(env, method, frames).summary["frames"] <= frames


def test_a_run_whose_last_rounds_were_cut_to_fit_still_extends_to_the_unbroken_result():
    def train(frames, out):
        keys = ["budget.generations=null", f"budget.frames={frames}", "checkpoint.generations=1"]
        return mahrl.train(SMALL, keys, out, quiet=True)

    assert train(33_000, "short").read_checkpoint()["closing"] == 33_000
    extended = mahrl.resume("short", ["budget.frames=50000"], quiet=True)
    assert outcome(extended) == outcome(train(50_000, "long"))


@pytest.mark.parametrize(("method", "frames"), [("ppo", 4000), ("dqn", 2500), ("ccea", 4000)])
def test_a_reward_that_comes_after_an_agent_has_left_counts_and_teaches(method, frames):
    test = train_on("Legacy", method, frames).summary["test"]
    assert (test["return/sower"], test["return"]) == (6, 4)


def test_two_optimizers_cannot_give_one_parameter():
    with pytest.raises(mahrl.RunError, match=r"'first' and 'second' both give .* 'members'"):
        _merged({"first": {"members": np.zeros(1)}, "second": {"members": np.ones(1)}})


def test_a_function_adds_one_skill_to_the_rover_and_changes_nothing_else():
    key = "method.skills.rewards=outsiders:eastward"
    plain, config = configure(SMALL), configure(SMALL, key)
    assert config.spec.skill_names == [*plain.spec.skill_names, "east_by_north"]
    assert (config.spec.channels, config.spec.has_readings) == (plain.spec.channels, True)
    assert config.worlds["train"].batch_episodes(config.spec) > 100

    keys = [
        key,
        "method.episodes=8",
        "method.skills.first_updates=400",
        "method.skills.first_frames=2000",
    ]
    run = mahrl.train(SMALL, keys, "out", quiet=True)
    others = plain.method.policy(plain.spec).option_names
    mahrl.evaluate("out", episodes=2, without=others, trace="trace.csv")
    steps = np.genfromtxt("trace.csv", delimiter=",", names=True)
    assert min(steps["action_0"].mean(), steps["action_1"].mean()) > 0.8

    team, rng = mahrl.load(run.path), np.random.default_rng(0)
    mahrl.export("out", "team.onnx")
    model = onnxruntime.InferenceSession("team.onnx")
    for seen in rng.uniform(-3, 1, (30, 2, config.spec.observation_size)).astype("f"):
        team.reset()
        acted = list(team.act(dict(zip(config.spec.agents, seen, strict=True))).values())
        given = {"observations": seen[None], "step": np.array([0])}
        np.testing.assert_allclose(model.run(["actions"], given)[0][0], acted, atol=1e-4)
