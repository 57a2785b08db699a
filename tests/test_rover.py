import math

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test
from pettingzoo.test.state_test import test_parallel_env as parallel_state_test

import mahrl

STAY = (0, 0)
ONE_EACH = {"A": {"count": 1, "coupling": {"uav": 1}}}


def start(agents, places, /, **keys):
    """An env whose UAVs and POIs stand at the given points."""
    keys.setdefault("agents", {"uav": {"count": len(agents)}})
    env = mahrl.make("rover", **keys)
    layout = {"agents": dict(zip(env.possible_agents, agents, strict=True)), "pois": places}
    observations, _ = env.reset(seed=0, options={"layout": layout})
    return env, observations


def step(env, *actions):
    """The first agent's observation, reward, terminated, truncated and info."""
    first = env.agents[0]
    return [part[first] for part in env.step(dict(zip(env.agents, actions, strict=True)))]


def rewards(env, *steps):
    return [step(env, *actions)[1] for actions in steps]


@pytest.mark.parametrize(
    "keys",
    [{}, {"frame": "body", "action_noise": 0.1, "sensor": {"noise": 0.1, "model": "density"}}],
)
def test_pettingzoos_own_tests_pass(keys):
    env = mahrl.make("rover", **keys)
    parallel_api_test(env, num_cycles=200)
    parallel_seed_test(lambda: mahrl.make("rover", **keys))
    parallel_state_test(env)
    env.reset(seed=1)
    while env.agents:
        seen = env.step({agent: env.action_space(agent).sample() for agent in env.agents})[0]
        assert all(env.observation_space(agent).contains(seen[agent]) for agent in seen)
        assert env.state_space.contains(env.state())


def test_an_observation_worked_out_on_paper():
    _, seen = start([(10, 10), (13, 14)], {"A": [(10, 8)], "B": [(9.5, 10)]})
    expected = [[1 / 5, -1, -1, -1], [-1, -1, -1, 1 / 2], [-1, -1, 1, -1]]
    np.testing.assert_allclose(seen["uav_0"].reshape(3, 4), expected)
    assert seen["uav_0"].dtype == np.float32


@pytest.mark.parametrize("sectors", [1, 4, 8, 12, 24])
def test_a_sector_includes_its_clockwise_edge(sectors):
    compass = [(0, 0), (1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1)]
    for eighths, (dx, dy) in zip([0, *range(8)], compass, strict=True):
        places = {"A": [(10 + dx, 10 + dy)]}
        _, seen = start([(10, 10)], places, pois=ONE_EACH, sensor={"sectors": sectors})
        assert seen["uav_0"][sectors:].argmax() == eighths * sectors // 8


@pytest.mark.parametrize(
    ("sensor", "reading"),
    [
        ({}, 3 / 2),
        ({"model": "density"}, 3 / 2 + 3 / 4),
        ({"falloff": 2}, 3 / 4),
        ({"falloff": 0}, 3),
    ],
)
def test_sensor_models(sensor, reading):
    pois = {"A": {"count": 2, "value": 3, "coupling": {"uav": 1}}}
    _, seen = start([(0, 0)], {"A": [(4, 0), (2, 0)]}, pois=pois, sensor=sensor)
    assert seen["uav_0"].tolist() == [-1, -1, -1, -1, reading, -1, -1, -1]


def test_ranges_include_their_bound_and_one_sector_can_see_further():
    uav = {"count": 1, "poi_range": 2, "long_range": {"sector": 1, "range": 5}}
    pois = {"A": {"count": 4, "coupling": {"uav": 1}}}
    places = {"A": [(11.2, 11.6), (7, 14), (7, 6), (10, 7.99)]}
    _, seen = start([(10, 10)], places, agents={"uav": uav}, pois=pois)
    np.testing.assert_allclose(seen["uav_0"][4:], [1 / 2, 1 / 5, -1, -1])


def test_a_move_is_clipped_then_scaled_then_kept_in_the_world():
    agents = {"uav": {"count": 2, "speed": 2}}
    env, _ = start([(1, 1), (9, 4)], {}, agents=agents, size=[10, 5])
    step(env, (5, -0.25), (1, 1))
    assert env.state()[:4].tolist() == [3, 0.5, 10, 5]


def test_a_type_completes_no_sooner_than_the_step_after_its_prerequisites():
    env, _ = start([(5, 5), (5, 5)], {"A": [(5, 7)], "B": [(7, 5)]})
    seen, reward, terminated, _, info = step(env, STAY, STAY)
    assert (reward, terminated, "is_success" in info) == (0, False, False)
    assert seen[4:8].tolist() == [-1] * 4
    assert env.state()[-2:].tolist() == [1, 0]
    _, reward, terminated, truncated, info = step(env, STAY, STAY)
    assert (reward, terminated, truncated, info["is_success"], env.agents) == (1, 1, 0, 1, [])


def test_fraction_pays_each_pois_share_and_an_agent_counts_at_several():
    pois = ONE_EACH | {"B": {"count": 2, "value": 2, "coupling": {"uav": 1}}}
    places = {"A": [(5, 6)], "B": [(6, 5), (8, 5)]}
    env, _ = start([(5, 5)], places, pois=pois, reward="fraction")
    assert rewards(env, [STAY], [(1, 0)]) == pytest.approx([3 / 5, 2 / 5])


def test_a_coupling_needs_every_type_each_within_its_own_radius():
    agents = {"uav": {"count": 1}, "truck": {"count": 1, "radius": 0.5}}
    pois = {"A": {"count": 1, "coupling": {"uav": 1, "truck": 1}}}
    env, _ = start([(3, 5), (4, 5)], {"A": [(5, 5)]}, agents=agents, pois=pois)
    assert rewards(env, [STAY, STAY], [STAY, (0.5, 0)]) == [0, 1]


def test_the_last_step_truncates_unless_it_succeeds():
    for x, flags in [(15, [False, True]), (5, [True, False])]:
        env, _ = start([(5, 5)], {"A": [(x, 5)]}, pois=ONE_EACH, steps=1)
        *_, terminated, truncated, info = step(env, STAY)
        assert [terminated, truncated] == flags
        assert info["is_success"] is flags[0]


def test_hold_needs_steps_in_a_row():
    env, _ = start([(3, 5)], {"A": [(5, 5)]}, pois=ONE_EACH, hold=2)
    assert rewards(env, [STAY], [(-1, 0)], [(1, 0)], [STAY]) == [0, 0, 0, 1]


@pytest.mark.parametrize(("visits", "last"), [("in_turn", 1), ("at_once", 0)])
def test_distinct_visitors_add_up_only_in_turn(visits, last):
    pois = {"A": {"count": 1, "coupling": {"uav": 2}}}
    env, _ = start([(3, 5), (8, 5)], {"A": [(5, 5)]}, pois=pois, visits=visits)
    assert rewards(env, [STAY, STAY], [STAY, STAY], [(-1, 0), (-1, 0)]) == [0, 0, last]


def test_the_body_frame_follows_the_last_direction_of_travel():
    env, _ = start([(5, 5)], {"A": [(15, 7)]}, pois=ONE_EACH, frame="body")
    assert step(env, (0, 1))[0][4:].argmax() == 3  # facing north, the east is ahead on the right
    step(env, STAY)
    step(env, (1, 0))
    assert env.state()[:2].tolist() == [5, 7]


def test_noise_has_the_size_asked_for_and_spares_empty_sectors():
    keys = {"pois": ONE_EACH, "steps": 2000, "size": 1000, "radius": 0}
    env, _ = start([(500, 500)], {"A": [(501, 500)]}, sensor={"noise": 0.1}, **keys)
    seen = np.array([step(env, STAY)[0] for _ in range(2000)])
    assert (seen[:, 4].mean(), seen[:, 4].std()) == pytest.approx((1, 0.1), abs=0.007)
    assert (np.delete(seen, 4, axis=1) == -1).all()

    env, _ = start([(500, 500)], {}, action_noise=0.2, **keys)
    moves = np.diff([(step(env, STAY), env.state()[:2])[1] for _ in range(2000)], axis=0)
    assert moves.std(axis=0) == pytest.approx([0.2, 0.2], abs=0.015)
    assert abs(np.corrcoef(moves.T)[0, 1]) < 0.07


def test_skill_rewards_worked_out_on_paper():
    layout = [(5, 5), (5, 8)], {"A": [(10, 5)], "B": [(5, 1)]}
    env, _ = start(*layout)
    paid = step(env, (1, 0), (1, 1))[4]["skill_rewards"]
    # The other UAV counts where it stood before the step.
    gains = {"A": 1, "B": 4 - math.sqrt(17), "uav": 3 - math.sqrt(10)}
    signs = {"go_to": 1, "go_away_from": -1}
    expected = {f"{verb}_{x}": sign * gains[x] for x in gains for verb, sign in signs.items()}
    assert list(paid) == list(expected)
    assert paid == pytest.approx(expected)

    env, _ = start(
        *layout, skill_reward="proximity", agents={"uav": {"count": 2, "agent_range": 1}}
    )
    paid = step(env, (1, 0), STAY)[4]["skill_rewards"]
    assert (paid["go_to_A"], paid["go_away_from_A"], paid["go_to_uav"]) == (0.5, -0.5, 0)


def test_a_lone_agent_has_no_skills_about_agents():
    env, _ = start([(5, 5)], {}, pois=ONE_EACH)
    assert list(step(env, STAY)[4]["skill_rewards"]) == ["go_to_A", "go_away_from_A"]


def test_agents_start_in_the_middle_and_pois_anywhere():
    env = mahrl.make("rover", size=[10, 100])
    points = np.array([(env.reset(seed=seed), env.state()[:8])[1] for seed in range(2000)])
    shares = points.reshape(-1, 4, 2) / [10, 100]
    low, high = [[0.35] * 2] * 2 + [[0] * 2] * 2, [[0.65] * 2] * 2 + [[1] * 2] * 2
    np.testing.assert_allclose([shares.min(axis=0), shares.max(axis=0)], [low, high], atol=0.005)
    assert abs(np.corrcoef(points.T) - np.eye(8)).max() < 0.08


def test_a_layout_in_the_config_holds_and_the_rest_is_drawn():
    env = mahrl.make("rover", layout={"pois": {"B": [[1, 2]]}})
    first, second = ((env.reset(), env.state())[1] for _ in range(2))
    assert first[6:8].tolist() == second[6:8].tolist() == [1, 2]
    assert first[4] != second[4]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"agents": {"uav": {"count": 1}}}, "pois.A.coupling.uav: needs 2 .* has 1"),
        ({"agents": {"uav": {"count": 0}}}, "no agents"),
        ({"pois": {}}, "no POIs"),
        ({"agents": {"uavs": {"count": 2}}}, "unknown agent type; did you mean 'uavs'"),
        ({"pois": {"A": {"count": 1}}}, "pois.A.coupling: is required"),
        ({"pois": {"A": {"count": 1, "coupling": {}}}}, "at least one agent"),
        ({"pois": {"uav": ONE_EACH["A"]}}, "same name"),
        ({"pois.A.after": ["B"]}, "cycle: A after B after A"),
        ({"pois.A.after": ["b"]}, "unknown POI type 'b'; did you mean 'B'"),
        ({"agents.uav.long_range": {"sector": 4, "range": 1}}, "numbered 0 to 3"),
        ({"hold": 71}, "do not fit"),
        ({"layout": {"agents": {"uav_0": [21, 0]}}}, "outside"),
        ({"layout": {"pois": {"A": []}}}, "has 0 points for 1"),
    ],
)
def test_impossible_worlds_are_refused(keys, message):
    with pytest.raises(mahrl.InputError, match=message):
        mahrl.make("rover", **keys)


@pytest.mark.parametrize("action", [(np.nan, 0), (0, np.inf), (1,), (1, 2, 3), 0.5, None])
def test_a_bad_action_is_refused_and_changes_nothing(action):
    env, _ = start([(5, 5), (6, 6)], {})
    before = env.state()
    with pytest.raises(mahrl.InputError, match="uav_1"):
        step(env, (1, 1), action)
    np.testing.assert_array_equal(env.state(), before)


def test_a_bad_layout_at_reset_is_refused():
    with pytest.raises(mahrl.InputError, match=r"layout\.agents\.uav0: unknown agent; did you"):
        mahrl.make("rover").reset(options={"layout": {"agents": {"uav0": [1, 1]}}})
