import math

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test

import mahrl

pytestmark = pytest.mark.usefixtures("_workers_in_process")

FACING = math.pi  # the goal's angle while the target's is 0


def start(chaser, target=(1, 1, 0), **keys):
    env = mahrl.make("docking", **{"spin": False} | keys)
    return env, env.reset(seed=0, options={"chaser": chaser, "target": target})[0]["chaser_0"]


def step(env, *action):
    return [part["chaser_0"] for part in env.step({"chaser_0": action})]


def test_pettingzoos_own_tests_pass():
    parallel_api_test(mahrl.make("docking"), num_cycles=1000)
    parallel_seed_test(lambda: mahrl.make("docking", pose_noise=True, obstacle=True))
    np.testing.assert_allclose(
        mahrl.make("docking").action_space("chaser_0").high, [0.1, 0.1, 0.174533], 1e-5
    )


def test_the_observation_is_the_wrapped_error_and_the_obstacles_offset():
    _, seen = start((3, 1, -3), (1, 1, math.pi / 2), obstacle=True)
    np.testing.assert_allclose(seen, [-2, 1, 3 - math.pi / 2, -1.8, 0.2], atol=1e-6)


def test_rewards_worked_out_on_paper():
    env, _ = start((3, 1.5, FACING))
    # The first step pays no progress. The error becomes (-0.98, -0.5).
    assert step(env, -0.1, 0, 0)[1] == pytest.approx(0.2 * -0.5 * 0.1 / (0.98**2 + 0.01))
    # x gains 0.02; y loses 0.01 and the angle 0.02, each weighed 1.5 times.
    progress = 125 * 0.02 - 1.5 * 125 * 0.01 - 1.5 * 25 * 0.02
    haste = 0.5 * 0.1 / (0.96**2 + 0.01) + 0.5 * 0.05 / (0.51**2 + 0.01)
    assert step(env, -9, 0.05, 0.1)[1] == pytest.approx(0.2 * (progress - haste), abs=1e-6)


def test_standing_still_costs_the_spinning_goals_speed():
    env, _ = start((2, 1, FACING), spin=True)
    angle = 0.0698 * 0.2
    error, speed = np.array([math.cos(angle) - 1, math.sin(angle)]), 0.0698
    mismatch = speed * np.array([math.sin(angle), math.cos(angle)])
    assert step(env, 0, 0, 0)[1] == pytest.approx(-0.2 * (0.5 * mismatch / (error**2 + 0.01)).sum())


def test_the_goal_moves_in_at_half_time_and_success_is_judged_at_the_end():
    for x, success in [(1.54, True), (1.56, False)]:
        env, _ = start((x, 1, FACING), steps=4)
        steps = [step(env, 0, 0, 0) for _ in range(4)]
        assert [each[0][0] for each in steps] == pytest.approx([2 - x] * 2 + [1.5 - x] * 2)
        assert [each[1] for each in steps] == [0] * 4
        assert steps[-1][2:4] == [False, True]
        assert steps[-1][4]["is_success"] is success


def test_collisions_cost_and_spoil_success():
    env, _ = start((1.2, 1.1, FACING), steps=1, obstacle=True)
    assert step(env, 0, 0, 0)[1] == pytest.approx(0.2 * -30)
    env, _ = start((1.2, 1.1, FACING), (0.7, 1.1, 0), steps=1, obstacle=True)
    assert step(env, 0, 0, 0)[4] == {
        "is_success": False,
        "metrics": {"distance": pytest.approx(0), "angle": pytest.approx(0), "collided": True},
    }


def test_dynamics_worked_out_on_paper():
    env, _ = start((0, 0, 0), motion="dynamics")
    step(env, 0.1, 0, 0.15)
    # Accelerations of 2 * 0.1 / 10 and 0.1 * 0.15 / 0.15, for 0.2 s.
    np.testing.assert_allclose(env.state()[[0, 2, 6, 8]], [0.0004, 0.002, 0.004, 0.02], rtol=1e-5)


def test_starts_and_pose_noise_have_their_stated_spreads():
    env = mahrl.make("docking", pose_noise=True)
    poses, moves = [], []
    for seed in range(1500):
        env.reset(seed=seed)
        poses.append(env.state()[:6])
        step(env, 0, 0, 0)
        moves.append(env.state()[:3] - poses[-1][:3])
    np.testing.assert_allclose(np.mean(poses, 0), [3, 1, 0, 1.85, 1.2, 0], atol=0.1)
    np.testing.assert_allclose(np.std(poses, 0), [0.3, 0.3, 1.571, 0.15, 0.15, 0.262], rtol=0.06)
    np.testing.assert_allclose(np.std(moves, 0), [0.02, 0.02, math.pi / 100], rtol=0.06)


def test_a_proportional_controller_docks_under_dynamics():
    overrides = ["method.id=scripted", "budget.generations=1", "test.episodes=1000"]
    assert mahrl.train("docking_d4pg", overrides, quiet=True).summary["test"]["success"] >= 0.97
