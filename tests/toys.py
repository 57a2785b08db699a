"""Tiny environments with known answers, awkward spaces, or faults on demand."""

import os
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pettingzoo.utils.conversions import parallel_to_aec_wrapper

ACTIONS = {
    "box": lambda: spaces.Box(np.float32([[2, -5]]), np.float32([[4, -1]])),
    "unbounded": lambda: spaces.Box(np.float32([-np.inf, 1]), np.float32([np.inf, np.inf])),
    "discrete": lambda: spaces.Discrete(3, start=-1),
    "multi": lambda: spaces.MultiDiscrete([3, 2], start=[5, 0]),
    "bits": lambda: spaces.MultiBinary(2),
}


class Constant(gymnasium.Env):
    """Reward 1 whatever is done. Episodes end after `length` steps, as `ending` says."""

    observation_space = spaces.Box(0, 1, (1,))

    def __init__(self, actions="box", ending="truncated", length=5):
        self.action_space, self.ending, self.length = ACTIONS[actions](), ending, length

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.ones(1, np.float32), {}

    def step(self, action):
        self.time += 1
        over = self.time == self.length
        flags = over and self.ending != "truncated", over and self.ending != "terminated"
        return np.ones(1, np.float32), 1.0, *flags, {}


class Match(gymnasium.Env):
    """One step: a coin is shown, and each side has its own best action, which earns 0."""

    observation_space = spaces.Discrete(2, start=7)

    def __init__(self, actions="box"):
        self.action_space = ACTIONS[actions]()
        self.best = {
            "box": ([[2.5, -2]], [[3.5, -4]]),
            "unbounded": ([-1.5, 2], [1.5, 2]),
            "discrete": (-1, 1),
            "multi": ([5, 1], [7, 0]),
            "bits": ([0, 1], [1, 0]),
        }[actions]

    def reset(self, *, seed=None, options=None):
        self.side = seed % 2
        return 7 + self.side, {}

    def step(self, action):
        assert self.action_space.contains(action), action
        return 7, -float(np.square(action - np.array(self.best[self.side])).sum()), True, False, {}


class Crowd(ParallelEnv):
    """Everything awkward at once. It asserts that every action is in its space and mask.

    Agents differ in their spaces; `late_0` joins at step 2, and `scout_1` leaves with no flag.
    Observations are nested and their arrays reused. Episodes last a random time.
    """

    def __init__(self, actions=("discrete", "multi", "bits"), skills=False):
        self.metadata, self.skills = {"name": "crowd"}, skills
        self.possible_agents = ["scout_0", "big_0", "scout_1", "late_0"]
        scout, big, late = (ACTIONS[name]() for name in actions)
        self.actions = dict(zip(self.possible_agents, (scout, big, scout, late), strict=True))
        self.picture = np.zeros((2, 2), np.float32)

    def observation_space(self, agent):
        parts = spaces.Tuple(
            [spaces.Discrete(3), spaces.MultiDiscrete([2, 2]), spaces.MultiBinary(2)]
        )
        nested = {"picture": spaces.Box(0, 99, (2, 2)), "more": spaces.Dict(parts=parts)}
        if self._masks_in_observation(agent):
            nested["action_mask"] = spaces.MultiBinary(3)
        return spaces.Box(0, 99, (2, 2)) if agent == "big_0" else spaces.Dict(nested)

    def action_space(self, agent):
        return self.actions[agent]

    def _masks_in_observation(self, agent):
        return isinstance(self.actions[agent], spaces.Discrete)

    def reset(self, seed=None, options=None):
        self.rng = np.random.default_rng(seed)
        self.agents, self.time, self.length = self.possible_agents[:3], 0, self.rng.integers(4, 9)
        return self._show(self.agents)

    def _show(self, agents):
        self.banned = int(self.rng.integers(3))
        self.picture[:] = [[self.time, self.banned], self.rng.random(2)]
        mask, observations, infos = np.int8(np.arange(3) != self.banned), {}, {}
        for agent in agents:
            parts = self.banned, np.array([0, 1]), np.int8([1, 0])
            nested = {"picture": self.picture, "more": {"parts": parts}}
            nested |= {"action_mask": mask} if self._masks_in_observation(agent) else {}
            observations[agent] = self.picture if agent == "big_0" else nested
            infos[agent] = {"metrics": {"time": self.time}}
            if isinstance(self.actions[agent], spaces.MultiDiscrete):
                infos[agent]["action_mask"] = (mask, np.int8([1, 1]))
            if self.skills:
                infos[agent]["skill_rewards"] = {"rise": self.rng.random(), "fall": -1}
                infos[agent]["skill_mask"] = {"rise": self.banned != 0}
        return observations, infos

    def step(self, actions):
        assert list(actions) == self.agents
        for agent, action in actions.items():
            space = self.actions[agent]
            assert space.contains(action), (agent, action)
            if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
                assert np.ravel(action - space.start)[0] != self.banned, "a masked action"
        self.time += 1
        rewards = {agent: float(np.sum(action)) / 10 for agent, action in actions.items()}
        self.agents = [each for each in self.agents if not (each == "scout_1" and self.time == 3)]
        self.agents += ["late_0"] * (self.time == 2)
        observations, infos = self._show(self.agents)
        over = dict.fromkeys(self.agents, self.time == self.length)
        if self.time == self.length:
            self.agents = []
        return observations, rewards, dict.fromkeys(over, False), over, infos


class Pair(ParallelEnv):
    """Two agents for three steps, each paid its action. It fails as `fault` says at step 2."""

    def __init__(self, fault=None):
        self.metadata, self.render_mode = {"name": "pair", "is_parallelizable": True}, None
        self.possible_agents, self.fault = ["left", "right"], fault

    def observation_space(self, agent):
        return spaces.Box(-9, 9, (2,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.time, self.seed = list(self.possible_agents), 0, seed
        return {a: np.zeros(2, np.float32) for a in self.agents}, {a: {} for a in self.agents}

    def step(self, actions):
        self.time += 1
        seen = {agent: np.full(2, self.time, np.float32) for agent in self.agents}
        rewards, infos = dict(actions), {agent: {} for agent in self.agents}
        fault = self.fault if self.time == 2 and not Path("mended").exists() else None
        if fault == "raise":
            raise KeyError("no such wheel")
        if fault == "hang":
            time.sleep(600)
        if fault in ("exit", "die"):
            (sys.exit if fault == "exit" else os._exit)(3)
        if fault in ("nan", "shape", "unseeded"):
            chance = np.random.default_rng().random(2)
            seen["right"] = {"nan": [0, np.nan], "shape": [0], "unseeded": chance}[fault]
        if fault in ("reward", "rewards"):
            rewards["right"] = np.nan if fault == "reward" else np.ones(2)
        if fault in ("list", "stranger"):
            rewards = [1, 1] if fault == "list" else {"rihgt": 1}
        if fault == "missing":
            del seen["right"]
        over = dict.fromkeys(self.agents, self.time == 3)
        self.agents = [] if self.time == 3 else self.agents
        return seen, rewards, over, dict.fromkeys(over, False), infos


class Secrets(ParallelEnv):
    """One step. Each of two agents sees a coin, -1 or 1, and is paid the other's."""

    state_space = spaces.Box(0, 99, (2,))

    def __init__(self, luck):
        self.metadata, self.possible_agents, self.luck = {}, ["spy_0", "spy_1"], luck

    def observation_space(self, agent):
        return spaces.Box(-1, 1, (1,))

    action_space = observation_space

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        self.coins = np.random.default_rng(seed).choice(np.float32([-1, 1]), (3, 1))
        return dict(zip(self.agents, self.coins, strict=False)), {}

    def state(self):
        return 50 + 20 * self.coins[:2, 0]

    def step(self, actions):
        paid = self.coins[[1, 0], 0] + self.luck * self.coins[2]
        agents, self.agents = self.agents, []
        return {}, dict(zip(agents, paid, strict=True)), dict.fromkeys(agents, True), {}, {}


def turn_based(convertible=True):
    env = parallel_to_aec_wrapper(Pair())
    env.metadata["is_parallelizable"] = convertible
    return env


def pendulum_skills(agent, observation, action, next_observation, reward, info):
    return {"rise": next_observation[0] - observation[0], "slow": -abs(next_observation[2])}


class Slider(gymnasium.Env):
    """A point on a line moves by its action, and is paid minus its distance from 0.

    It also observes a value that is always 3.
    """

    observation_space = spaces.Box(np.float32([-20, 3]), np.float32([40, 3]))
    action_space = spaces.Box(-1, 1, (1,))
    max_cycles = 12

    def reset(self, *, seed=None, options=None):
        self.place, self.time = np.random.default_rng(seed).uniform(-5, 5), 0
        return np.float32([self.place, 3]), {}

    def step(self, action):
        self.place, self.time = self.place + float(action[0]), self.time + 1
        return np.float32([self.place, 3]), -abs(self.place), False, self.time == 12, {}


def matching(agent, observation):
    """A scripted skill for `Match` with discrete actions."""
    return -1 if observation[0] else 1


def out_of_range(agent, observation):
    return 7
