"""Snapshots, reward modes, self-imitation and LiDER."""

from contextlib import closing, contextmanager
from dataclasses import replace

import numpy as np
import pytest
import torch
from pettingzoo.test import parallel_api_test
from support import ROOT, configure, outcome
from test_methods import MIXED, final_value, train

import mahrl
from mahrl.jobs import Job, rows_of
from mahrl.learners.common import losses
from mahrl.policies.baselines import RandomPolicy
from mahrl.replay.experience import Unfinished
from mahrl.replay.returns import discounted_returns
from mahrl.rollout.lockstep import roll_out
from mahrl.rollout.start_states import StartStates
from mahrl.runs.inheritance import inherit
from mahrl.runs.launch import prepared

pytestmark = pytest.mark.usefixtures("_workers_in_process")

CATCH = f"{ROOT}/examples/catch.py:Catch"
NOISY_ROVER = {"id": "rover", "size": 6, "hold": 2, "action_noise": 0.1, "sensor": {"noise": 0.1}}
LIDER = ["method.self_imitation=true", "method.refresh={share: 1}"]


@pytest.mark.parametrize(
    "domain",
    [
        NOISY_ROVER,
        NOISY_ROVER | {"visits": "in_turn", "frame": "body", "reward": "fraction"},
        {"id": "docking", "steps": 30, "motion": "dynamics"},
        {"id": "docking", "steps": 30, "pose_noise": True},
        {"id": "key_door", "slip": 0.3},
        {"id": "atari", "game": "pong", "sticky": 0.5, "max_episode_steps": 60},
        {"id": "atari", "game": "seaquest", "frame_skip": 1, "max_episode_steps": 200},
        {"id": "life", "steps": 20},
        {"id": "power_puzzle"},
        {"id": CATCH},
    ],
    ids=lambda domain: domain["id"][-8:],
)
def test_a_restored_episode_continues_exactly(domain):
    world = configure({"domain": domain, "method": {"id": "random"}, "budget.seconds": 1}).domain
    job, policy = Job.greedy({}, np.uint64([5, 6, 7]), record=True), RandomPolicy(world.spec())
    with closing(world.build()) as one, closing(world.build()) as other:
        played = roll_out(replace(job, with_snapshots=True), policy, one)
        whole, ends = played.transitions, played.lengths.cumsum()
        starts = ends - played.lengths // [1, 2, 4]
        start = StartStates(frames=rows_of(whole, starts))
        again = roll_out(replace(job, start=start), policy, other).transitions
    rest = rows_of(whole, np.concatenate(list(map(np.arange, starts, ends, strict=True))))
    for name, column in again.items():
        np.testing.assert_array_equal(column, rest[name], name)


@pytest.mark.parametrize("domain", ["rover", "docking", "key_door", "atari"])
def test_the_wrappers_have_snapshots_too(domain):
    env, other = mahrl.make(domain), mahrl.make(domain)
    env.reset(seed=3)
    actions = [{a: env.action_space(a).sample() for a in env.agents} for _ in range(12)]
    for each in actions[:6]:
        env.step(each)
    other.restore(env.snapshot())
    for each in actions[6:]:
        np.testing.assert_equal(env.step(each), other.step(each))


def test_check_finds_a_snapshot_that_leaves_something_out(tmp_path):
    source = (ROOT / "examples/catch.py").read_text()
    assert "ok    a restored episode continues exactly" in list(mahrl.check(CATCH))
    (tmp_path / "lossy.py").write_text(source.replace("self.row = json.loads", "_ = json.loads"))
    with pytest.raises(mahrl.RunError, match=r"after restore\(\), the same actions gave other"):
        list(mahrl.check("lossy.py:Catch"))


@pytest.mark.parametrize(
    "domain", ["gymnasium:CartPole-v1", f"{ROOT}/examples/battery/battery.py:Battery"]
)
def test_lider_is_refused_without_snapshots(domain):
    with pytest.raises(mahrl.InputError, match=r"method\.refresh: .* has no snapshots"):
        configure("key_door_a3c", f"domain.id={domain}", *LIDER)


def test_the_maze_worked_out_on_paper():
    parallel_api_test(mahrl.make("key_door"), 100)
    env = mahrl.make("key_door", maze=["kSdT"], steps=7)
    env.reset(seed=0)
    right, left, up = ({"agent_0": move} for move in (1, 3, 0))
    steps = [env.step(move) for move in (right, up, left, right, right, right)]
    assert [step[1]["agent_0"] for step in steps] == [0, 0, 1, 0, 1, 5]
    assert steps[2][0]["agent_0"].tolist() == [0, 1, 0, 1, 1, 0, 0, 0]
    assert steps[-1][4]["agent_0"]["is_success"]
    scripted = mahrl.train(
        "key_door_a3c", ["method.id=scripted", "budget.generations=1"], quiet=True
    )
    assert scripted.summary["test"]["return"] == 7


def test_the_transform_and_its_inverse():
    returns = torch.tensor([0, 3, -8, 99, 1e-6, -1e6])
    torch.testing.assert_close(
        losses.signed_hyperbolic(returns)[:4], torch.tensor([0, 1.03, -2.08, 9.99])
    )
    torch.testing.assert_close(
        losses.signed_parabolic(losses.signed_hyperbolic(returns)), returns, atol=0, rtol=1e-5
    )


@pytest.mark.parametrize(
    ("method", "keys", "value"),
    [
        ("a2c", "{reward_weight: 3, reward_mode: sign}", 10),
        ("dqn", "{reward_weight: 3, reward_mode: log}", 10 * np.log(4)),
        ("a3c", "{reward_weight: 0.4, reward_bonus: 2, transformed_bellman: true}", 4.24),
        ("ppo", "{reward_weight: 0.8, transformed_bellman: true, self_imitation: true}", 2.08),
    ],
)
def test_reward_modes_lead_to_their_known_values(method, keys, value):
    assert final_value(method, f"method={keys}") == pytest.approx(value, rel=0.05)


def test_returns_stop_at_each_agents_own_ends():
    rewards, ended = np.array([[1.0, 1], [2, 2], [4, 4]]), np.array([[0, 1], [0, 0], [1, 1]]) > 0
    assert discounted_returns(rewards, ended, 0.5).tolist() == [[3, 1], [4, 4], [4, 4]]


def test_episodes_are_given_out_only_once_they_end():
    def segment(marks, ends):
        ends, acted = np.array(ends)[:, None] > 0, np.ones((4, 1), bool)
        flags = {"acted": acted, "terminated": ends, "truncated": ~acted}
        return flags | {"episode": np.array([0, 0, 1, 1]), "mark": np.array(marks)}

    held = Unfinished()
    assert held.finished_by(segment([1, 2, 11, 12], [0, 0, 1, 0]))["mark"].tolist() == [11]
    assert held.finished_by(segment([3, 4, 13, 14], [1, 0, 0, 1]))["mark"].tolist() == [
        1,
        2,
        3,
        12,
        13,
        14,
    ]
    assert held.frames["mark"].tolist() == [4]


@contextmanager
def maze_loop(*overrides, generations=0):
    with prepared(
        configure("key_door_a3c", "domain.maze=['K.S.D.T']", "domain.steps=20", *overrides)
    ) as loop:
        inherit(loop)
        loop.figures = [loop.generation() for _ in range(generations)]
        yield loop


def test_the_self_imitation_loss_is_the_papers(monkeypatch):
    with maze_loop("method.self_imitation={value_weight: 0.3}", generations=4) as loop:
        imitation, learner = loop.optimizers["imitation"], loop.optimizers["learners"]
        buffer, rows, steps = imitation.buffers["D"], np.arange(0, 300, 3), []
        monkeypatch.setattr(imitation, "_draw", lambda: {"D": rows})
        monkeypatch.setattr(learner.algorithm, "step", steps.append)
        imitation._imitate()
    weights, frames = (
        learner.algorithm.weights.clone().requires_grad_(),
        rows_of(buffer.ring.columns, rows),
    )

    def run(network, own):
        values = torch.from_numpy(frames["observations"][:, 0])
        for depth, layer in enumerate(network.layers(own)):
            values = (values.relu() if depth else values) @ layer[:-1] + layer[-1]
        return values

    actor, critic = learner.algorithm.actor, learner.algorithm.critic
    logs = run(actor, weights[0]).log_softmax(1)[range(100), frames["actions"].ravel().astype(int)]
    gains = (
        torch.tensor(frames["returns"][:, 0]) - run(critic, weights[0, actor.size :])[:, 0]
    ).relu()
    assert 2 < gains.count_nonzero() < 98
    (-gains.detach() * logs + 0.3 * gains.square()).mean().backward()
    torch.testing.assert_close(steps[0], weights.grad, atol=1e-6, rtol=1e-4)
    wanted = (gains.detach() + 1e-6) ** 0.6
    np.testing.assert_allclose(buffer.state()["weights"][rows], wanted, rtol=1e-3)


def refreshed(keys):
    with maze_loop(*LIDER, f"method.refresh={keys}", generations=12) as loop:
        figures = {k.removeprefix("imitation/"): v for k, v in loop.figures[-1].items()}
        return figures | {"all frames": loop.counters.frames, "digest": loop.digest()}


def test_a_refresh_is_kept_only_if_better_and_its_frames_count():
    usual = refreshed({})
    assert 0 < usual["refresh/kept"] < usual["refresh/tried"]
    assert usual["refresh/kept_return"] > usual["refresh/kept_old_return"]
    assert usual["D/sampled"] + usual["R/sampled"] == 12 * 4 * 32
    assert 0 < usual["R/used"] <= usual["R/sampled"]
    with maze_loop(*LIDER, "validation.every=99", generations=12) as loop:
        assert loop.counters.frames == 12 * 320 + loop.figures[-1]["imitation/refresh/frames"]
    assert refreshed({"update": False})["digest"] != usual["digest"]


def test_a_refresh_that_earns_nothing_is_not_better_whatever_the_critic_thinks():
    with maze_loop(*LIDER, "domain.steps=1", generations=6) as loop:
        assert loop.figures[-1]["imitation/refresh/kept"] == 0


def test_liders_variants():
    everything = refreshed({"keep": "all", "steps": 2})
    assert everything["refresh/kept"] == everything["refresh/tried"]
    assert everything["R/frames"] == everything["refresh/frames"] <= 2 * everything["refresh/tried"]
    assert "R/frames" not in refreshed({"buffers": "one"})
    assert "D/sampled" not in refreshed({"buffers": "refreshed_only"})


def test_a_frozen_teacher_refreshes_better_than_a_novice():
    taught = "method={demonstrations.source: script, pretraining.updates: 300, refresh.by: teacher}"
    returns = []
    for more in ([], [taught]):
        with maze_loop(*LIDER, *more, generations=3) as loop:
            returns.append(loop.figures[-1]["imitation/refresh/tried_return"])
    assert returns[1] > 2 * returns[0]


@pytest.mark.parametrize("share", [0.05, 3])
def test_refreshes_keep_to_their_share_and_to_the_budget(share):
    keys = ["method.self_imitation=true", f"method.refresh.share={share}", "budget.frames=20000"]
    run = mahrl.train("key_door_a3c", keys, quiet=True)
    refreshed_frames = max(row.get("imitation/refresh/frames", 0) for row in run.metrics)
    assert refreshed_frames == pytest.approx(
        share * 320 * (run.summary["generations"] - 2), rel=0.2
    )
    assert 17_500 < run.summary["frames"] <= 20_000


@pytest.mark.parametrize(
    "keys",
    [
        "{id: a2c, normalise_observations: true, normalise_rewards: true, envs: 3}",
        "{id: ppo, network: {id: gru, units: 4}, envs: 2, steps: 16, epochs: 1, shared_by: type}",
        "{id: mappo, critic_reads: state, envs: 2, steps: 16, dense_rewards: {go_to_A: 1}}",
    ],
)
def test_lider_on_the_rover_resumes_and_ignores_workers(keys):
    config = {"domain": NOISY_ROVER | {"steps": 9, "reward": "fraction"}, "validation.episodes": 4}
    config |= {"test": {"episodes": 4, "interval_episodes": 2}}

    def run(generations):
        more = (
            f"method={keys}",
            *LIDER,
            "method.self_imitation.buffer=50",
            "method.refresh.buffers=one",
        )
        return mahrl.train(config, [*more, f"budget.generations={generations}"], quiet=True)

    broken = mahrl.resume(run(5).path, ["budget.generations=9", "workers=2"], quiet=True)
    assert outcome(broken) == outcome(run(9))


@pytest.mark.parametrize("method", ["a3c", "mappo"])
def test_self_imitation_takes_the_most_awkward_domain(method):
    run = train("Crowd", method, 600, "method.self_imitation=true", **MIXED)
    assert max(row.get("imitation/D/used", 0) for row in run.metrics) > 0
