"""Forward models, the distance reward and connected policies, on a point that slides on a line."""

import numpy as np
import pytest
import torch
from support import configure, outcome
from test_methods import BOXES, MIXED, train

import mahrl
from mahrl.learners.models.distance import contrastive
from mahrl.runs import launch
from mahrl.runs.inheritance import inherit

pytestmark = pytest.mark.usefixtures("_workers_in_process")

CONNECTED = "method.connected={goal: [0], hold: 2, reach: 2, hidden: [16], pretraining: 2000}"
DOCKING = ["domain.steps=20", "test.episodes=2", "budget.frames=null"]
IMITATING = "envs: 3, steps: 7, demonstrations: {source: script, episodes: 2}"


def latest(run, tag):
    return next(row[tag] for row in reversed(run.metrics) if tag in row)


@pytest.mark.parametrize(
    ("method", "more"),
    [
        ("random", "updates_per_frame: 1"),
        ("td3", "pretraining: 1000, updates_per_frame: 0"),
        ("td3", "pretraining: 1000, updates_per_frame: 0, buffer: 1500"),
    ],
)
def test_a_forward_model_learns_the_rule_and_the_domains_own_reward(method, more):
    first = "method={warmup: 1200, reward_weight: 0, updates_per_frame: 0}"
    keys = [first] * (method == "td3")
    keys += [f"method.forward_model={{hidden: [32], batch: 64, rate: 5e-3, horizon: 3, {more}}}"]
    run = train("Slider", method, 2000, *keys)
    if method == "random":  # an untrained actor leaves the states that the first samples had
        names = ("one_step", "many_step", "no_change")
        one, many, none = (latest(run, f"model_{name}_error/agent_0") for name in names)
        assert one < many < none
        assert one < 0.1 * none
    with pytest.raises(mahrl.InputError, match=r"needs an action in Box\(1\), not 'left'"):
        run.forward_model().predict("agent_0", [2, 3], "left")
    following, reward = run.forward_model().predict("agent_0", [2, 3], [0.5])
    assert [*following, reward] == pytest.approx([2.5, 3, -2.5], abs=0.15)


def test_the_contrastive_loss_on_paper():
    one, others = torch.zeros(2, 2), torch.tensor([[0.3, 0.4], [3, 4]])
    assert contrastive(one, others, alike=True).tolist() == [[0.5], [5]]
    assert contrastive(one, others, alike=False).tolist() == [[0.5], [0]]


@pytest.mark.parametrize("encoder", ["dense", "gru"])
def test_the_demonstration_earns_the_whole_bonus_and_replay_is_brought_up_to_date(encoder):
    keys = f"encoder: {encoder}, every: 2, updates: 20, weight: 3, recompute: true"
    method = f"method={{id: td3, buffer: 90, reward_weight: 0, {IMITATING}}}"
    config = configure(
        "imitation_distance",
        *DOCKING,
        method,
        f"method.distance_reward={{{keys}}}",
        "budget.generations=9",
    )
    with launch.prepared(config) as loop:
        inherit(loop)
        distance, replay = loop.optimizers["distance"], loop.optimizers["learners"].replay
        for _ in range(4):
            loop.generation()
        stale = replay.ring.columns["rewards"][:63].copy()
        distance._recent = [distance._shown]
        distance._train_encoder()
        stored = {name: column[:84] for name, column in replay.ring.columns.items()}
        table = {
            name: column.reshape(1, 28, 3, *column.shape[2:]) for name, column in stored.items()
        }
        fresh, shown = (
            distance._paid(distance._embedded(each)[0], each["next_times"])
            for each in (table, distance._shown)
        )
    np.testing.assert_allclose(shown, 3, rtol=1e-5)
    np.testing.assert_allclose(table["rewards"], fresh, atol=1e-5)
    assert abs(stored["rewards"][:63] - stale).max() > 0.05
    assert fresh.mean() < 2.7


def test_a_demonstration_keeps_its_bonus_while_observations_are_normalised():
    keys = f"method={{id: a2c, {IMITATING}, distance_reward: true, normalise_observations: true}}"
    with launch.prepared(
        configure("imitation_distance", *DOCKING, keys, "budget.generations=9")
    ) as loop:
        inherit(loop)
        for _ in range(3):
            loop.generation()
        distance = loop.optimizers["distance"]
        paid = distance._paid(distance._embedded(distance._shown)[0], distance._shown["next_times"])
    np.testing.assert_allclose(paid, 1, rtol=1e-5)


def test_a_recorded_team_is_imitated_with_no_reward_from_the_world():
    expert = train("Slider", "td3", 1500, "method.gamma=0.5")
    mahrl.record(expert.path, "shown", episodes=10, quiet=True)
    keys = "method={reward_weight: 0, gamma: 0.7, demonstrations: {source: shown}}"
    run = train("Slider", "ppo", 12_000, keys, "method.distance_reward={every: 20, noise: 1}")
    floor = train("Slider", "random", 200, "test.episodes=50").summary["test"]["return"]
    own, ceiling = (
        mahrl.evaluate(each.path, at="last", episodes=50)["return"] for each in (run, expert)
    )
    assert (own - floor) / (ceiling - floor) > 0.7


@pytest.mark.parametrize("method", ["td3", "sac"])
def test_an_upper_policy_learns_through_a_lower_one_that_stays_put(method):
    keys = CONNECTED, "method.gamma=0.7", "method.warmup=320", "test.episodes=30"
    run = train("Slider", method, 5000, *keys, "budget.generations=11")
    early = mahrl.load(run.path, "last").parameters
    mahrl.resume(run.path, ["budget.generations=50"], quiet=True)
    last = mahrl.load(run.path, "last").parameters
    assert np.array_equal(early["lower"], last["lower"])
    assert not np.array_equal(early["lower"], mahrl.load(run.path, 0).parameters["lower"])
    # Standing still costs 30, and the best play about 3.
    assert run.summary["test"]["return"] > -8
    assert last["members"].shape == (1, 1, 3 * 16 + 17 * (1 + (method == "sac")))


def test_a_goal_stands_for_its_hold():
    run = train("Slider", "td3", 400, CONNECTED, "method.connected={hold: 3, pretraining: 9}")
    team, goals = mahrl.load(run.path, "last"), []
    for place in range(7):
        team.act({"agent_0": np.float32([place, 3])})
        goals.append(team._policy.memory[0, 0, 0].item())
    assert goals[0] == goals[2] != goals[3] == goals[5] != goals[6]


@pytest.mark.parametrize(
    ("method", "override", "keys"),
    [
        ("mappo", "method.forward_model={batch: 8}", MIXED),
        ("random", "method.forward_model={batch: 8, buffer: 50}", MIXED),
        ("d4pg", "method.connected={hold: 2, pretraining: 3, updates_per_frame: 0.1}", BOXES),
        ("td3", "method={forward_model: {pretraining: 3}, agents: {big: {noise: 0}}}", BOXES),
    ],
)
def test_they_resume_to_the_same_digest(method, override, keys):
    def run(generations):
        return train("Crowd", method, 5000, override, f"budget.generations={generations}", **keys)

    assert outcome(mahrl.resume(run(3).path, ["budget.generations=7"], quiet=True)) == outcome(
        run(7)
    )


@pytest.mark.parametrize(
    "method",
    ["id: a2c, distance_reward: {every: 2, updates: 2, encoder: lstm}",
     "id: sac, warmup: 9, batch: 4, distance_reward: {every: 2, updates: 2, recompute: true}"],
)  # fmt: skip
def test_so_does_the_distance_reward(method):
    def run(generations):
        keys = f"method={{{method}, {IMITATING}}}", f"budget.generations={generations}"
        return mahrl.train("imitation_distance", [*DOCKING, *keys], quiet=True)

    assert outcome(mahrl.resume(run(4).path, ["budget.generations=7"], quiet=True)) == outcome(
        run(7)
    )


@pytest.mark.parametrize(
    ("config", "override", "message"),
    [
        ("pendulum_td3", "method.distance_reward=true", "needs method.demonstrations"),
        ("imitation_distance", "method.distance_reward=false", "nothing uses them"),
        ("imitation_distance", "method.distance_reward.recompute=true", "needs an off-policy"),
        ("docking_forward_model", "method.forward_model.pretraining=1", "needs the frames"),
        ("cartpole_a2c", "method.forward_model.horizon=17", "at most the 16 steps"),
        ("rover_2uav", "method.forward_model=true", "needs one team's stream of steps"),
        ("cartpole_dqn", "method.connected=true", "needs a gradient through actions"),
        ("cartpole_ppo", "method.connected=true", "needs a replay and a critic of actions"),
        ("rover_loose_matd3", "method.connected=true", "read teammates' actions"),
        ("connected_goals", "method.connected.goal=[3]", "distinct places from 0 to 2"),
        ("connected_goals", "method.connected.goal=[0]", "has 3 values, and a goal 1"),
    ],
)
def test_what_makes_no_sense_is_refused_with_the_reason(config, override, message):
    with pytest.raises(mahrl.InputError, match=message):
        configure(config, override)


def test_hubers_loss_fits_the_usual_step_despite_rare_jumps():
    def ratio(*more):
        run = mahrl.train(
            "docking_forward_model", ["budget.frames=6e4", "test.episodes=1", *more], quiet=True
        )
        return latest(run, "model_one_step_error/chaser_0") / latest(
            run, "model_no_change_error/chaser_0"
        )

    assert ratio() < 0.15 < ratio("method.forward_model.huber=null")
