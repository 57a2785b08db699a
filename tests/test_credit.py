"""D, D++ and fitness critics."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import SMALL, configure, train_small

import mahrl
from mahrl.core.context import Context
from mahrl.domains.rover.settings import RoverSettings
from mahrl.jobs import Result
from mahrl.populations.credit import Difference, DifferencePlusPlus

FAR = [19, 19]


def played(world, actions, seed=0):
    """The return of one episode under actions [steps, agents, 2], and its domain."""
    domain, total = world.build(), 0.0
    domain.prepare(np.zeros(1, bool))
    domain.keep_paths()
    domain.start(np.arange(1), np.array([seed], np.uint64))
    for step in actions:
        if len(domain.live):
            domain.step(np.array([step], np.float32))
            total += domain.rewards[0, 0]
    return total, domain


def credits(agents, pois, places, steps=3, **keys):
    """G, D and D++ for UAVs that stand still."""
    layout = {"agents": {f"uav_{i}": at for i, at in enumerate(agents)}, "pois": places}
    keys = {"reward": "fraction", "steps": steps, "layout": layout} | keys
    world = RoverSettings(id="rover", agents={"uav": {"count": len(agents)}}, pois=pois, **keys)
    total, domain = played(world, np.zeros((steps, len(agents), 2)))

    def under(rule):
        changes = domain.counterfactuals(rule.copies(world.spec()))
        return rule.assign(Result(*np.ones((3, 1)), counterfactuals=changes))[0].tolist()

    return total, under(Difference(id="d")), under(DifferencePlusPlus(id="d++"))


def poi(coupling, count=1, **keys):
    return {"count": count, "coupling": {"uav": coupling}} | keys


def test_d_pays_only_those_that_were_needed():
    pois, places = {"A": poi(1), "B": poi(1, value=3)}, {"A": [[0, 0]], "B": [[9, 9]]}
    agents = [[0, 0], [0, 1], [9, 9], FAR]
    assert credits(agents, pois, places) == (1, [0, 0, 0.75, 0], [0, 0, 0.75, 0])


@pytest.mark.parametrize(("present", "gain"), [(1, 1 / 3), (2, 1 / 2), (3, 1)])
def test_d_plus_plus_pays_for_waiting_by_the_copies_still_needed(present, gain):
    agents = [[0, 0]] * present + [FAR] * (4 - present)
    expected = [gain] * present + [0] * (4 - present)
    assert credits(agents, {"A": poi(4)}, {"A": [[1, 1]]}) == (0, [0] * 4, expected)


def test_d_plus_plus_takes_the_best_gain_per_copy():
    """One copy of uav_0 adds 1/8; three add 1/8 + 6/8, which is more for each. D is 1/8."""
    pois = {"A": poi(1), "B": poi(2), "C": poi(4, value=6)}
    places = dict.fromkeys("ABC", ([0, 0],))
    found = credits([[0, 0], FAR, FAR, FAR], pois, places)
    assert found == (1 / 8, [1 / 8, 0, 0, 0], [7 / 8 / 3, 0, 0, 0])


def test_a_lost_prerequisite_costs_what_waited_for_it():
    pois, places = {"A": poi(1), "B": poi(1, after=["A"])}, {"A": [[0, 0]], "B": [[9, 9]]}
    assert credits([[0, 0], [9, 9]], pois, places)[:2] == (1, [1, 0.5])
    assert credits([[0, 0], [9, 9]], pois, places, reward="all_or_nothing")[:2] == (1, [1, 1])
    assert credits([[0, 0], [9, 9]], pois, places, steps=1)[:2] == (0.5, [0.5, 0])


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from(["at_once", "in_turn"]), st.integers(1, 2))
def test_counterfactuals_equal_real_episodes_with_those_agents(seed, visits, hold):
    rng, kinds = np.random.default_rng(seed), ["uav"] * 3 + ["truck"] * 2
    starts, actions = rng.uniform(0, 5, (5, 2)), rng.uniform(-1, 1, (12, 5, 2))
    pois = {
        "B": {"count": 2, "value": 2, "coupling": {"uav": 1, "truck": 1}, "after": ["A"]},
        "A": poi(2, count=2),
    }
    places = {name: rng.uniform(0, 5, (2, 2)).tolist() for name in pois}

    def play(team, steps):
        team = sorted(team)
        types = {kind: {"count": sum(kinds[i] == kind for i in team)} for kind in ("uav", "truck")}
        keys = {"size": 5, "steps": 12, "reward": "fraction", "visits": visits, "hold": hold}
        world = RoverSettings(id="rover", agents=types, pois=pois, **keys)
        agents = dict(zip(world.spec().agents, starts[team].tolist(), strict=True))
        layout = {"agents": agents, "pois": places}
        return played(RoverSettings(**world.as_tree() | {"layout": layout}), actions[:steps, team])

    total, domain = play(range(5), 12)
    changes, steps, agent = domain.counterfactuals(2)[0], domain.times[0], seed % 5
    teams = [set(range(5)) - {agent}, [*range(5), agent], [*range(5), agent, agent]]
    assert changes[agent] == pytest.approx([play(team, steps)[0] - total for team in teams])


def test_counterfactuals_hold_for_each_episode_of_a_batch_as_others_end():
    world, seeds = configure(SMALL, "domain.size=4").domain, np.arange(30, dtype=np.uint64)
    actions, domain = np.random.default_rng(0).uniform(-1, 1, (12, 30, 2, 2)), world.build()
    domain.prepare(np.zeros(30, bool))
    domain.keep_paths()
    domain.start(np.arange(30), seeds)
    for step in actions.astype(np.float32):
        domain.step(step)
    alone = [played(world, actions[:, i], i)[1].counterfactuals(1)[0] for i in range(30)]
    np.testing.assert_array_equal(domain.counterfactuals(1), alone)
    assert len(set(domain.times)) > 3


def test_each_rule_gives_its_own_run_and_counterfactuals_cost_no_frames():
    tight = ("method.id=ccea", "domain.pois.A.coupling.uav=2", "method.episodes=8")
    runs = [train_small(*tight, f"method.credit={rule}") for rule in ("G", "D", "d++")]
    assert len({run.summary["digest"] for run in runs[1:]}) == 2
    assert len({run.metrics[1]["frames"] for run in runs}) == 1
    assert runs[2].metrics[1]["fitness_mean/uav_0"] > runs[0].metrics[1]["fitness_mean/uav_0"]


@pytest.mark.parametrize("rule", ["D", "D++"])
def test_a_domain_without_counterfactuals_refuses_them(rule):
    with pytest.raises(mahrl.InputError, match=r"method.credit.id: D.* needs counterfactuals"):
        configure("rover_loose_ccea", "domain.id=toys:Pair", f"method.credit={rule}")


@pytest.mark.parametrize(("aggregate", "expected"), [("mean", [0.5, 1.5]), ("max", [1, 2])])
def test_a_fitness_critic_averages_out_noise_that_its_agent_cannot_see(aggregate, expected):
    """A return is twice uav_0's first action, plus noise. The second step says nothing of it."""
    keys = {"id": "fitness_critic", "aggregate": aggregate, "updates": 400, "rate": 3e-3}
    config, rng = configure("rover_loose_ccea", f"method.credit={keys}"), np.random.default_rng(0)
    assign, _ = config.method.credit.start(config.spec, Context(rng))
    good = np.arange(2000) % 2
    actions = np.zeros((4000, 3, 2), np.float32)
    actions[::2, 0, 0], actions[::2, :, 1] = good, 1
    steps = {"episode": np.arange(4000) // 2, "actions": actions, "acted": np.ones((4000, 3), bool)}
    steps["observations"] = np.zeros((4000, 3, 8), np.float32)
    returns = 2 * good + rng.normal(size=2000)
    credit = assign(Result(returns, returns, np.full(2000, 2), transitions=steps))
    assert credit[:2, 0] == pytest.approx(expected, abs=0.2)
    assert credit[:, 1:] == pytest.approx(1, abs=0.2)
