"""Per-agent keys, bounds, first samples and critic pretraining."""

import numpy as np
import pytest
from support import configure, outcome
from test_methods import BOXES, MIXED, train

import mahrl
from mahrl.policies.scaling import Extents

pytestmark = pytest.mark.usefixtures("_workers_in_process")


def learned(run, part="learners"):
    return run.read_checkpoint()["loop"]["learned"][part]


def played(run, toy, episodes=3, **keys):
    env, team, actions = mahrl.make(f"toys:{toy}", **keys), mahrl.load(run.path, "last"), []
    for seed in range(episodes):
        observations, _ = env.reset(seed=seed)
        team.reset()
        while env.agents:
            actions.append(team.act(observations))
            observations = env.step(actions[-1])[0]
            observations = {agent: observations[agent] for agent in env.agents}
    return actions


def test_each_agent_has_its_own_layers_noise_buffer_and_actions():
    own = (
        "method.agents={scout: {hidden: [3], noise: 0.7}, scout_1: {buffer: 20}, "
        "big_0: {bounds: {actions: [[3.5, -2], [4, -2]]}}}"
    )
    run = train("Crowd", "td3", 400, own, **BOXES)
    # A scout sees 13 values and acts with 2; the big agent sees 4.
    assert learned(run, "scout/learners")["actors"].shape == (1, 14 * 3 + 4 * 2)
    assert learned(run, "scout_1/learners")["actors"].shape == (1, 14 * 3 + 4 * 2)
    assert learned(run, "big_0/learners")["actors"].shape == (1, 5 * 16 + 17 * 2)
    last = next(row for row in reversed(run.metrics) if "replay/fill" in row)
    assert last["replay/fill/scout_1"] == 1 > last["replay/fill/scout"]
    assert last["exploration/noise/scout_1"] == pytest.approx(0.7)
    assert last["exploration/noise"] == pytest.approx(0.2)
    big = np.concatenate([each["big_0"] for each in played(run, "Crowd", **BOXES)])
    assert (big[:, 0] >= 3.5).all()
    assert (big[:, 1] == -2).all()


@pytest.mark.parametrize(("method", "frames"), [("td3", 1000), ("ppo", 5000)])
def test_bounds_let_a_learner_find_the_best_action_within_them(method, frames):
    """The best actions are [-1.5, 2] and [1.5, 2]. The first is out of bounds by 1."""
    run = train(
        "Match", method, frames, "method.bounds.actions=[[-0.5, 1], [3, 4]]", actions="unbounded"
    )
    actions = [each["agent_0"] for each in played(run, "Match", 2, actions="unbounded")]
    np.testing.assert_allclose(actions, [[-0.5, 2], [1.5, 2]], atol=0.3)


@pytest.mark.parametrize(
    ("method", "overrides", "keys"),
    [
        ("sac", ["method.agents.big.temperature=0.1", "method.critic_pretraining=5"], BOXES),
        ("dqn", ["method.agents.scout_0.epsilon=0.5", "method.bounds.observations=samples"], {}),
        (
            "ppo",
            ["method.agents.late.hidden=[]", "method.network=gru", "method.self_imitation.batch=4"],
            MIXED,
        ),
        (
            "acktr",
            ["method={warmup: 60, critic_pretraining: 5, bounds: {observations: env}}"],
            MIXED,
        ),
    ],
)
def test_they_resume_to_the_same_digest(method, overrides, keys):
    def run(generations, *more):
        return train(
            "Crowd", method, 5000, *overrides, f"budget.generations={generations}", *more, **keys
        )

    broken = mahrl.resume(run(1).path, ["budget.generations=7", "workers=2"], quiet=True)
    assert outcome(broken) == outcome(run(7))
    assert mahrl.evaluate(broken.path) == broken.summary["test"]


def test_more_agents_can_join_a_type_that_has_its_own_keys():
    keys = ["method.agents.uav_2={}", "budget={frames: null, generations: 2}", "test.episodes=4"]
    run = mahrl.train("rover_own_keys", keys, quiet=True)
    assert mahrl.evaluate(run.path, "domain.agents.uav.count=5")["episodes"] == 4
    assert mahrl.evaluate(run.path, "domain.agents.uav.count=2")["episodes"] == 4


@pytest.mark.parametrize(
    ("bounds", "middle", "half"),
    [
        ("env", [10, 3], [30, 1]),
        ("[[-2, 0], [6, 1]]", [2, 0.5], [4, 0.5]),
        ("[0, 4]", [2, 2], [2, 2]),
    ],
)
def test_observations_bounds_come_from_the_env_or_the_config(bounds, middle, half):
    run = train("Slider", "a2c", 200, f"method.bounds.observations={bounds}")
    scaler = mahrl.load(run.path, "last").parameters["scaler"][0, :, 0]
    np.testing.assert_allclose(scaler, [middle, 1 / np.array(half)], rtol=1e-6)
    with pytest.raises(mahrl.InputError, match=r"init_from: method\.bounds\.observations is"):
        train("Slider", "a2c", 200, "method.bounds.observations=[0, 9]", f"init_from={run.path}")


def test_bounds_from_samples_are_their_extremes_and_then_stay():
    extents, counted = Extents(1, 2, batches=2), np.array([[True, True, False]])
    for values in ([[1, 7], [3, 7], [99, 99]], [[-5, 7], [0, 7], [99, 99]], [[50, 50]] * 3):
        extents.add(np.array([values], np.float32), counted)
    assert extents.scaler()[:, 0].tolist() == [[-1, 7], [1 / 4, 1]]
    extents.adopt(2, np.float32([[[0, 0]], [[2e5, 1]]]))
    assert extents.scaler()[1, 0].tolist() == [2e5, 1]


@pytest.mark.parametrize("method", ["td3", "sac", "ppo", "a3c"])
def test_the_critic_is_pretrained_with_the_actor_frozen(method):
    off_policy = ["method.updates_per_frame=0"] if method in ("td3", "sac") else ["method.rate=0"]
    keys = "method.warmup=256", "method.gamma=0.5", *off_policy
    runs = [
        train("Slider", method, 600, *keys, f"method.critic_pretraining={updates}")
        for updates in (0, 600)
    ]
    for run in runs:
        first, last = (mahrl.load(run.path, at).parameters["members"] for at in (0, "last"))
        assert np.array_equal(first, last)
    before, after = (learned(run) for run in runs)
    name = "critics" if "critics" in before else "weights"
    assert abs(after[name] - before[name]).max() > 0.1


def test_nothing_learns_from_the_first_samples_unless_asked():
    def moved(generations):
        keys = "method.warmup=48", "method.self_imitation=true", f"budget.generations={generations}"
        run = train("Slider", "a2c", 600, *keys)
        first, last = (mahrl.load(run.path, at).parameters["members"] for at in (0, "last"))
        return (first != last).any()

    assert (moved(3), moved(4)) == (False, True)


@pytest.mark.parametrize(
    ("config", "override", "message"),
    [
        (
            "docking_d4pg",
            "method.agents.chasr.noise=0",
            "no such agent or type; did you mean 'chaser'",
        ),
        ("docking_d4pg", "method.agents.chaser.epsilon=0", "epsilon: d4pg has no such key"),
        ("docking_d4pg", "method.bounds.actions=[-1, 1]", "should lie within the env's"),
        ("docking_d4pg", "method.bounds.actions=[[0, 0], 0.1]", "has 2 values, and chaser_0 has 3"),
        ("docking_d4pg", "method.bounds.observations=[0, 1]", "choose it or bounds.observations"),
        ("connected_goals", "method.bounds.observations=[1, 0]", "value 0 has 1 as low, above 0"),
        ("connected_goals", "method.bounds.observations=[0, .inf]", "each a finite number"),
        ("cartpole_ppo", "method.bounds.observations=env", "the env has none for value 1"),
        ("cartpole_ppo", "method.bounds.observations=samples", "need the frames of method.warmup"),
        ("cartpole_ppo", "method.bounds.actions=[0, 1]", "needs a Box"),
        ("cartpole_ppo", "method.critic_pretraining=9", "needs the frames of method.warmup"),
        ("cartpole_dqn", "method.critic_pretraining=9", "needs an actor to freeze"),
        ("life_fractal", "method={warmup: 9, critic_pretraining: 9}", "gives the values too"),
        ("rover_loose_mappo", "method.agents.uav.hidden=[]", "critics read the whole team"),
        ("imitation_distance", "method.agents.chaser.hidden=[]", "serves the whole team alike"),
        ("rover_2uav", "method.agents.uav.hidden=[]", "needs a gradient learner.*key of mappo"),
        ("rover_loose_ccea", "method.curiosity=true", "needs a gradient learner"),
        ("pendulum_td3", "method.self_imitation=true", "needs an on-policy actor-critic"),
    ],
)
def test_what_makes_no_sense_is_refused_with_the_reason(config, override, message):
    with pytest.raises(mahrl.InputError, match=message):
        configure(config, override)
