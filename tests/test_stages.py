"""The rover's drawn order, and the skill rewards of foraging and the warehouse."""

import numpy as np
import pytest
from support import configure

import mahrl
from mahrl.domains.foraging.settings import EAST, LOAD
from mahrl.domains.warehouse import world as warehouse
from mahrl.domains.warehouse.settings import FORWARD, TOGGLE

SEEDS, ALL = np.arange(240, dtype=np.uint64), np.ones(240, bool)


def test_pois_complete_in_the_drawn_order_and_the_signal_shows_it():
    rover = configure(
        "rover_cue", "domain.pois.B.count=2", "domain.sensor.noise=0.1"
    ).domain.build()
    rover.prepare(ALL)
    rover.keep_paths()
    rover.start(np.arange(240), SEEDS)
    turns, due = rover.state()[:, -5:], []
    while len(rover.live):
        due.append(rover.observations[:, 0, -4:].copy())
        before = rover.survey()[2]
        rover.step(rover.script())
        episode, poi = np.nonzero(rover.survey()[2] & ~before)
        assert due[-1][episode, np.array([0, 1, 1, 2, 3])[poi]].all()
    assert (due[0].sum(axis=1) == 1).all()
    assert (due[0] == (turns == 0)[:, [0, 1, 3, 4]]).all()
    assert len(np.unique(turns, axis=0)) == 24
    assert (success := rover.metrics()["success"]).mean() > 0.95
    assert (rover.counterfactuals(0)[success, :, 0] == -1).all()


def test_a_drawn_order_and_after_are_not_both_taken():
    with pytest.raises(mahrl.InputError, match=r"pois\.B\.after: choose it or order: drawn"):
        configure("rover_2uav", "domain.order=drawn")


def earned(env, *actions):
    infos = env.step(dict(zip(env.agents, actions, strict=True)))[4]
    return list(infos["agent_0"]["skill_rewards"].values())


def test_foragings_skill_rewards_worked_out_on_paper():
    env = mahrl.make("foraging", task="8x8-2p-2f")
    env.reset(seed=0)
    env.domain.agents[0], env.domain.items[0] = [[4, 2, 1], [5, 4, 1]], [[1, 1, 1], [4, 4, 2]]
    assert earned(env, EAST, 0) == [-1, 1, 1, 1]  # two items, the nearest, and the teammate
    assert earned(env, LOAD, 0) == [0, 0.5, 0.5, 0]
    assert earned(env, LOAD, LOAD) == [0, 3, 3, 0]


def test_the_warehouses_skill_rewards_worked_out_on_paper():
    env = mahrl.make("warehouse", task="tiny-1ag")
    env.reset(seed=0)
    world = env.domain
    cell = world._goals[0] - 1
    world.agents[0, 0], world.floors[0, cell] = (cell, warehouse.RIGHT, 0), warehouse.REQUESTED
    assert earned(env, TOGGLE) == [1, 0, 0]  # fetch, deliver, put_back
    assert earned(env, FORWARD) == [0, 4, 0]
    world.agents[0, 0, 0] = np.flatnonzero(world.floors[0] == warehouse.SHELF)[0]
    assert earned(env, TOGGLE) == [0, 0, 1]
    assert earned(env, TOGGLE) == [-1, 0, -1]
