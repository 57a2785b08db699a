"""Every method on tiny tasks with known answers, and on the most awkward domain we could write."""

import numpy as np
import pytest
from support import ROOT, outcome
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import mahrl

pytestmark = pytest.mark.usefixtures("_workers_in_process")

ON_POLICY, CONTINUOUS = ["ppo", "a2c", "a3c", "acktr"], ["ddpg", "td3", "sac", "d4pg"]
LEARNERS = [*ON_POLICY, "dqn", *CONTINUOUS]

OFF_POLICY = {"batch": 32, "warmup": 64, "updates_per_frame": 1, "envs": 2, "steps": 16}
CRITICS = OFF_POLICY | {"critic_rate": 5e-3, "actor_rate": 3e-3, "tau": 0.2}
TEAM_LEARNER = {k: v for k, v in CRITICS.items() if k not in ("warmup", "envs", "steps")}
SEQUENCES = OFF_POLICY | {"steps": 5, "batch": 8, "warmup": 20, "updates_per_frame": 0.5}
SEQUENCES |= {"rate": 5e-3, "tau": 0.2, "network": {"id": "gru", "units": 8}}
QUICK = {
    "ppo": {"rate": 3e-3, "envs": 4, "steps": 16, "batch": 32, "epochs": 4},
    "a2c": {"rate": {"start": 5e-3}, "envs": 4, "steps": 4},
    "a3c": {"rate": {"start": 2e-3}, "envs": 4, "steps": 8},
    "acktr": {"rate": {"start": 0.25}, "initial_std": 0.3, "envs": 4, "steps": 4},
    "dqn": OFF_POLICY | {"rate": 5e-3, "target_every": 10},
    "ddpg": CRITICS,
    "td3": CRITICS,
    "sac": CRITICS | {"temperature": 1e-3, "temperature_rate": 0},
    "d4pg": CRITICS | {"lowest_return": -8, "highest_return": 12, "noise": 0.3},
    "ccea": {"population": 12, "episodes": 2},
    "merl": {"population": 4, "episodes": 4, "learner": TEAM_LEARNER},
    "mappo": {"rate": 3e-3, "envs": 4, "steps": 16, "batch": 32, "epochs": 4},
    "matd3": CRITICS,
    "maddpg": CRITICS,
    "vdn": SEQUENCES,
    "qmix": SEQUENCES,
    "hierarchical": {"population": 6, "episodes": 2, "skills": {"first_updates": 400, "batch": 8}},
    "random": {"episodes": 5},
}


def train(toy, method, frames, *overrides, out=None, **keys):
    sizes = {} if method == "random" else {"hidden": [16]}
    config = {
        "workers": 0,
        "domain": {"id": f"toys:{toy}", **keys},
        "method": {"id": method} | sizes | QUICK[method],
        "budget": {"frames": frames},
        "validation": {"episodes": 2},
        "test": {"episodes": 4, "interval_episodes": 1, "every": 10**6},
    }
    return mahrl.train(config, overrides, out, quiet=True)


def final_value(method, *overrides, **keys):
    actions = "discrete" if method == "dqn" else "box"
    frames = 6000 if method in ON_POLICY else 1500
    run = train("Constant", method, frames, "method.gamma=0.9", *overrides, actions=actions, **keys)
    tag = "value/agent_0" if method in ON_POLICY else "q/agent_0"
    return np.mean([row[tag] for row in run.metrics if tag in row][-5:])


@pytest.mark.parametrize("method", LEARNERS)
def test_values_bootstrap_through_truncation(method):
    assert final_value(method) == pytest.approx(10, rel=0.05)


@pytest.mark.parametrize("ending", ["terminated", "both"])
@pytest.mark.parametrize("method", LEARNERS)
def test_nothing_is_bootstrapped_at_termination(method, ending):
    assert final_value(method, ending=ending, length=1) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("method", "overrides"),
    [
        ("dqn", ["method.n_step=3", "method.replay=prioritised", "method.double=false"]),
        ("ppo", ["method.network={id: lstm, units: 8}"]),
    ],
)
def test_options_leave_the_known_value_alone(method, overrides):
    assert final_value(method, *overrides) == pytest.approx(10, rel=0.05)


@pytest.mark.parametrize(
    ("ending", "length", "value"), [("truncated", 7, 10), ("terminated", 1, 1)]
)
def test_a_teams_value_bootstraps_only_through_truncation(ending, length, value):
    keys = {"actions": "discrete", "ending": ending, "length": length}
    run = train("Constant", "qmix", 600, "method={gamma: 0.9, normalise_rewards: false}", **keys)
    assert run.metrics[-2]["q/team"] == pytest.approx(value, rel=0.05)


def test_the_time_feature_lets_a_value_fall_towards_the_end():
    """Five steps to go are worth 4.1 and one is worth 1; blind to time, errors stay large."""
    losses = []
    for flag in ("true", "false"):
        keys = {"actions": "discrete", "ending": "terminated", "max_episode_steps": 5}
        given = f"method={{gamma: 0.9, normalise_rewards: false, time_feature: {flag}}}"
        run = train("Constant", "dqn", 1500, given, **keys)
        losses.append(np.mean([row["loss/agent_0"] for row in run.metrics[-6:-1]]))
    assert losses[0] < 0.02 < 0.5 < losses[1]


def test_normalised_rewards_are_divided_by_the_returns_deviation():
    deviation = np.std(np.cumsum(0.9 ** np.arange(5)))
    run = train("Constant", "td3", 1500, "method={gamma: 0.9, normalise_rewards: returns}")
    scaler = run.read_checkpoint()["loop"]["optimizers"]["learners"]["reward_scaler"]
    assert scaler["moments"][2].item() == pytest.approx(deviation**2, rel=0.02)
    assert run.metrics[-2]["q/agent_0"] == pytest.approx(10, rel=0.05)  # in the env's units


@pytest.mark.parametrize(
    ("method", "actions"),
    [
        *((method, "box") for method in [*ON_POLICY, *CONTINUOUS, "ccea"]),
        *((method, "multi") for method in [*ON_POLICY, "dqn", "ccea"]),
        *((method, actions) for method in ("ppo", "dqn") for actions in ("discrete", "bits")),
        *((method, "multi") for method in ("merl", "matd3")),
        ("maddpg", "discrete"),
        ("qmix", "multi"),
        *((method, "unbounded") for method in ("ppo", "ccea")),
    ],
)
def test_the_best_action_is_learned_in_each_space(method, actions):
    frames = {"ccea": 8000, "dqn": 600, "merl": 2000}.get(
        method, 5000 if method in ON_POLICY else 1000
    )
    seed = 2 if method == "maddpg" else 1  # at this rate, its softmax saturates in one seed of 15
    run = train("Match", method, frames, f"seed={seed}", actions=actions)
    assert run.metrics[0]["test/return"] < -0.2 or actions != "box"
    assert run.summary["test"]["return"] > -0.15


@pytest.mark.parametrize(("memory", "solved"), [("gru", True), ("lstm", True), ("dense", False)])
def test_only_a_recurrent_policy_solves_the_memory_task(memory, solved):
    network = {"id": memory} | ({"units": 32} if solved else {})
    overrides = ["workers=0", f"method.network={network}", "domain.delay=4", "budget.frames=12000"]
    run = mahrl.train(ROOT / "examples/recall.yaml", overrides, quiet=True)
    assert run.summary["test"]["success"] == pytest.approx(
        1 if solved else 0.5, abs=0.15 - 0.15 * solved
    )

    env, team = mahrl.make(f"{ROOT}/examples/recall.py:Recall", delay=4), mahrl.load(run.path)
    returns = []
    for seed in range(20):
        observations, _ = env.reset(seed=seed)
        team.reset()
        while env.agents:
            observations, rewards, *_ = env.step(team.act(observations))
        returns.append(rewards["agent_0"])
    assert all(returns) is solved


NORMALISED = ["method.normalise_observations=true", "method.normalise_rewards=true"]
BOXES, MIXED = {"actions": ["box"] * 3}, {"actions": ["discrete", "box", "multi"]}
SELECTING = [
    "method.selector={id: both, hold: 2, compass: true, updates_per_frame: 0.05, batch: 8}",
    "method.skills={learner: sac, practice_teams: 2, freeze_after: 500, first_frames: 100}",
    "method.formation=hall_of_fame",
]


@pytest.mark.parametrize(
    ("method", "overrides", "keys"),
    [
        (
            "ppo",
            [*NORMALISED, "method.clip={start: 0.2}"],
            {"actions": ["discrete", "box", "multi"]},
        ),
        ("ppo", ["method.network=lstm", "method.shared_by=type"], {}),
        ("a2c", ["method.network=gru"], {}),
        ("a3c", ["method.shared_by=type"], {"actions": ["unbounded", "multi", "bits"]}),
        ("dqn", ["method.replay=prioritised", "method.n_step=3", "method.buffer=100"], {}),
        ("ddpg", ["method.shared_by=type"], BOXES),
        ("td3", NORMALISED, BOXES),
        ("sac", ["method.temperature_rate=0.01"], BOXES),
        ("d4pg", ["method.replay=prioritised"], BOXES),
        ("ccea", [NORMALISED[0], "method.selection.anchors=2", "method.population_per=team"], {}),
        ("ccea", ["method.credit={id: fitness_critic, updates: 2}", "method.network=gru"], {}),
        ("merl", [NORMALISED[0]], MIXED),
        ("mappo", [*NORMALISED, "method.network={id: gru, units: 4}"], MIXED),
        ("matd3", [NORMALISED[0], "method.n_step=2"], MIXED),
        ("maddpg", ["method.shared_by=agent"], {}),
        ("qmix", ["method.buffer=30"], {}),
        ("vdn", ["method.network=lstm", "method.shared_by=agent"], {}),
        ("hierarchical", SELECTING, BOXES | {"skills": True}),
        ("hierarchical", ["method.skills.shared_by=type"], BOXES | {"skills": True}),
        ("random", [], {"actions": ["discrete", "box", "multi"]}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_awkward_plugin_gives_one_result_across_workers_and_resumes(method, overrides, keys):
    """The env itself asserts that exploration keeps to its bounds and masks."""
    overrides = [*overrides, "budget.generations=7"]
    unbroken = train("Crowd", method, 5000, *overrides, **keys)
    broken = train("Crowd", method, 5000, *overrides, "budget.generations=3", "workers=2", **keys)
    mahrl.resume(broken.path, ["budget.generations=5", "workers=0"], quiet=True)
    mahrl.resume(broken.path, ["budget.generations=7", "workers=3"], quiet=True)
    assert outcome(broken) == outcome(unbroken)
    assert mahrl.evaluate(broken.path) == unbroken.summary["test"]
    if method != "random":
        first, last = (mahrl.load(broken.path, at).parameters for at in (0, "last"))
        assert any((first[name] != last[name]).any() for name in first)


@pytest.mark.parametrize("domain", ["rover", "docking"])
def test_segments_on_compiled_domains_give_one_result_too(domain):
    keys = {"rover": {"size": 5, "action_noise": 0.1}, "docking": {"pose_noise": True}}[domain]
    config = {
        "domain": {"id": domain, "steps": 21, **keys},
        "method": {"id": "ppo", "envs": 5, "steps": 8, "epochs": 1},
        "budget": {"generations": 9},
    }
    broken = mahrl.train(config, ["budget.generations=4", "workers=2"], quiet=True)
    mahrl.resume(broken.path, ["budget.generations=9", "workers=0"], quiet=True)
    assert outcome(broken) == outcome(mahrl.train(config, ["workers=0"], quiet=True))


def test_sharing_by_type_gives_a_type_one_learner():
    for sharing, names in [("type", "scout big late"), ("agent", "scout_0 big_0 scout_1 late_0")]:
        run = train("Crowd", "a2c", 200, f"method.shared_by={sharing}")
        assert [tag for tag in run.metrics[1] if tag.startswith("value/")] == [
            f"value/{name}" for name in names.split()
        ]


def test_a3c_applies_gradients_in_arrival_order_only_when_asked(monkeypatch):
    def digest(order):
        return train("Match", "a3c", 200, f"method.order={order}").summary["digest"]

    from mahrl.jobs import Result

    fixed = digest("fixed")
    backwards = lambda self, batch: Result(**vars(self) | {"arrivals": ((2, 1), (1, batch - 1))})  # noqa: E731
    monkeypatch.setattr(Result, "stamped", backwards)
    assert digest("fixed") == fixed != digest("arrival")


def test_d4pg_draws_its_return_distribution_along_a_test_episode():
    run = train("Constant", "d4pg", 300)
    images = EventAccumulator(str(run.path)).Reload().Images("return_distribution/agent_0")
    assert [(image.width, image.height) for image in images] == [(5, 51)] * 2


@pytest.mark.parametrize(
    ("method", "actions", "message"),
    [
        (
            "td3",
            "discrete",
            r"td3 needs bounded Box actions, and agent_0 has Discrete\(3\).*ppo.*dqn",
        ),
        (
            "sac",
            "unbounded",
            "an unbounded Box.*here: hierarchical, ccea, mappo, ppo, a2c, a3c, .*clone, random$",
        ),
        ("dqn", "box", "dqn needs discrete actions.*td3"),
    ],
)
def test_a_method_that_cannot_take_a_domain_names_those_that_can(method, actions, message):
    with pytest.raises(mahrl.InputError, match=message):
        train("Constant", method, 5000, actions=actions)


@pytest.mark.parametrize("method", ["ppo", "td3"])
def test_a_diverging_learner_stops_the_run(method):
    key = "rate" if method == "ppo" else "critic_rate"
    with pytest.raises(mahrl.RunError, match="learner agent_0 has a non-finite loss or weight"):
        train("Match", method, 2000, f"method.{key}=1e30")


def test_episodes_of_unknown_length_never_overrun_the_budget():
    run = train("Constant", "ccea", 500, length=50)
    assert run.summary["frames"] <= 500
    assert run.summary["test"]["return"] == 50


def test_a_learner_in_bfloat16_learns_too():
    keys = "method.hidden=[32, 32]", "method.precision=bfloat16"
    exact, halved = (train("Match", "td3", 1000, *keys[:n]).summary for n in (1, 2))
    assert halved["digest"] != exact["digest"]
    assert halved["test"]["return"] > -0.15
