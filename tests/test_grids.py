"""Life and the power puzzle."""

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test
from scipy import ndimage

import mahrl


def pattern(*cells):
    board = np.zeros((16, 16))
    board[tuple(np.transpose(cells) % 16)] = 1
    return board


def ticked(board, steps, **keys):
    """The action falls on a live cell, and so changes nothing."""
    env = mahrl.make("life", **keys)
    seen = env.reset(options={"cells": board})[0]["agent_0"]
    for _ in range(steps):
        observations, rewards, *_ = env.step({"agent_0": seen[0].argmax()})
        seen = observations["agent_0"]
    return seen, rewards["agent_0"]


def test_a_blinker_blinks():
    across, upright = pattern((5, 4), (5, 5), (5, 6)), pattern((4, 5), (5, 5), (6, 5))
    seen, reward = ticked(across, 1)
    assert (seen[0] == upright).all()
    assert reward == 3 / 256 * 100 / 200
    seen, reward = ticked(across, 2, target=0.25)
    assert (seen[0] == across).all()
    assert (seen[1] == 0.25).all()
    assert reward == (1 - 61 / 256) / 2


def test_a_glider_crosses_the_corner():
    glider = pattern((13, 14), (14, 15), (15, 13), (15, 14), (15, 15))
    assert (ticked(glider, 16)[0][0] == np.roll(glider, (4, 4), (0, 1))).all()


def test_an_action_brings_a_cell_to_life_before_the_tick():
    env = mahrl.make("life")
    env.reset(options={"cells": pattern((1, 1), (1, 2))})
    seen = env.step({"agent_0": 2 * 16 + 1})[0]["agent_0"]
    assert (seen[0] == pattern((1, 1), (1, 2), (2, 1), (2, 2))).all()


def test_power_is_all_that_is_joined_to_the_plant_and_pays_for_each_zone():
    env, rng = mahrl.make("power_puzzle"), np.random.default_rng(0)
    for seed in range(8):
        wire, zone, plant, powered = env.reset(seed=seed)[0]["agent_0"]
        assert (wire.sum(), zone.sum(), plant.sum(), (zone * plant).sum()) == (0, 45, 16, 0)
        assert (powered == plant).all()
        total = 0
        for cell in rng.permutation(256)[:200]:
            if env.agents:
                seen, rewards, ended, *_ = (each["agent_0"] for each in env.step({"agent_0": cell}))
                total += rewards
                regions = ndimage.label(seen[:3].sum(axis=0))[0]
                assert (seen[3] == (regions == regions[plant > 0][0])).all()
                assert (total, ended) == ((seen[3] * zone).sum() / 9, total == 5)


def baseline(domain, method):
    config = {"domain.id": domain, "method": {"id": method, "episodes": 1}, "budget.generations": 1}
    return mahrl.train(config, ["workers=0", "test.episodes=200"], quiet=True).summary["test"]


def test_the_baselines_score_what_is_known():
    assert baseline("life", "random")["return"] == pytest.approx(13.2, abs=0.7)
    assert baseline("life", "scripted")["return"] == pytest.approx(23.4, abs=0.7)
    scripted = baseline("power_puzzle", "scripted")
    assert scripted["success"] == 1
    assert scripted["wires"] == scripted["length"] < 17


@pytest.mark.parametrize("domain", ["life", "power_puzzle"])
def test_the_wrapper_keeps_the_interface_and_draws(domain):
    parallel_api_test(env := mahrl.make(domain, steps=20, render_mode="rgb_array"), 50)
    assert env.render().shape == (256, 256, 3)


def test_a_crowded_puzzle_is_refused():
    with pytest.raises(mahrl.InputError, match=r"domain\.size: buildings would cover 61%"):
        mahrl.make("power_puzzle", size=10)
