"""Methods learn alike in any units, and an agent learns beside a larger one as it would alone."""

import numpy as np
import pytest
from support import train_on

import mahrl
from mahrl.learners.common.reward_scaling import CentredScaler
from mahrl.policies.scaling import Moments

SMOOTH = "domain.smooth=true"
UNITS = [
    "domain={unit: 1e4, origin: 5e4, wage: 1e-6}",
    "domain={unit: 1e-6, wage: 1e6, fee: 3e7}",
]


@pytest.mark.parametrize("units", UNITS)
@pytest.mark.parametrize(
    ("method", "frames", "keys"),
    [
        ("ppo", 6000, []),
        ("a2c", 12_000, []),
        ("dqn", 2500, []),
        ("td3", 2500, [SMOOTH]),
        ("sac", 2500, [SMOOTH]),
        ("d4pg", 2500, [SMOOTH]),
        ("ccea", 12_000, []),
        ("merl", 12_000, [SMOOTH]),
        ("hierarchical", 12_000, [SMOOTH, "method.skills.first_frames=5000"]),
    ],
)
def test_a_method_learns_in_any_units(method, frames, keys, units):
    """An untrained team misses by 0.4 or 0.5."""
    assert train_on("Dial", method, frames, units, *keys).summary["test"]["miss"] < 0.15


@pytest.mark.parametrize("keys", [[], ["method.normalise_observations=false"]])
def test_a_picture_of_small_bytes_is_not_divided_by_255(keys):
    assert train_on("Lights", "ppo", 6000, *keys).summary["test"]["return"] == 1


def test_ppo_keeps_exploring_until_some_reward_differs():
    rows = train_on("Dial", "ppo", 12_000, "domain={wage: 0, fee: 1}").metrics
    assert min(row.get("entropy/agent_0", 1) for row in rows) > 0.69  # log 2


def test_padding_does_not_count_in_sacs_entropy():
    """The cat's one value should keep SAC's target entropy of -1, as it does alone."""

    def cat_deviation(widths):
        keys = f"domain={{dogs: 1, payoff: [[1, 0], [0, 1]], widths: {widths}}}", "play=sampled"
        run = train_on("Contest", "sac", 4000, *keys)
        team = mahrl.load(run.path, at="last")
        actions = [team.act({"cat_0": np.float32([0.5])})["cat_0"][0] for _ in range(200)]
        return np.std(actions)

    alone, padded = cat_deviation([1, 1]), cat_deviation([1, 8])
    assert 0.5 * alone < padded < 2 * alone


def test_moments_keep_a_small_variance_far_from_zero_and_hide_what_never_varied():
    moments = Moments(1, 2)
    moments.add(np.array([[[1e6 - 1, 7], [1e6 + 1, 7]]]), np.ones((1, 2), bool))
    assert moments.scaler()[:, 0].tolist() == [[1e6, 7], [1, 0]]


def steps(rewards, times, terminated):
    columns = {"rewards": rewards, "next_times": times, "terminated": np.array(terminated, bool)}
    table = {name: np.reshape(column, (1, -1, 1)) for name, column in columns.items()}
    return table | {"acted": table["next_times"] > 0, "truncated": table["next_times"] < 0}


def test_rewards_are_centred_on_their_median_and_divided_by_their_deviation():
    scaler, table = (
        CentredScaler(1, 0.9, by_returns=False),
        steps([8.0, 10, 12], [1, 2, 3], [0] * 3),
    )
    scaler.add(table)
    scaled = scaler(table["rewards"], table["terminated"]).ravel()
    assert scaled == pytest.approx(np.array([-2, 0, 2]) / (8 / 3) ** 0.5)


def test_a_wage_for_staying_alive_is_not_centred_away():
    scaler = CentredScaler(1, 0.9, by_returns=False)
    scaler.add(table := steps([5.0] * 5, [1, 2, 1, 2, 3], [0, 1, 0, 0, 1]))
    assert scaler(table["rewards"], table["terminated"]).ravel() == pytest.approx([1] * 5)


def test_cloning_only_actions_keeps_no_units_of_reward():
    mahrl.record("outsiders:Dial", "shown", by="random", episodes=2, quiet=True)
    run = train_on("Dial", "clone", 20, "method.demonstrations.source=shown")
    assert "reward_units" not in run.read_checkpoint()["loop"]["learned"]["learners"]
