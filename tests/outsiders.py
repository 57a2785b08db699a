"""Tiny environments with the habits of other people's: odd units, rivals and shared state."""

import random

import gymnasium
import numba
import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv


class Dial(gymnasium.Env):
    """Four times, say on which side of its middle a needle stands, or with `smooth`, where."""

    max_cycles = 4

    def __init__(self, unit=1.0, origin=0.0, wage=1.0, fee=0.0, smooth=False):
        self.unit, self.origin, self.wage, self.fee, self.smooth = unit, origin, wage, fee, smooth
        self.observation_space = Box(-np.inf, np.inf, (1,))
        self.action_space = Box(-1, 1, (1,)) if smooth else Discrete(2)

    def chance(self):
        return self.np_random.random()

    def turn(self):
        self.needle = 2 * self.chance() - 1
        return np.float32([self.origin + self.unit * self.needle])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.turn(), {}

    def step(self, action):
        self.time += 1
        miss = abs(action[0] - 0.8 * self.needle) if self.smooth else action != (self.needle > 0)
        paid = self.wage * (1 - float(miss)) - self.fee
        info = {"metrics": {"miss": float(miss)}, "skill_rewards": {"aim": paid}}
        return self.turn(), paid, False, self.time == 4, info


@numba.njit
def _compiled_chance():
    return np.random.random()


class Careless(Dial):
    """Its chances come from outside itself."""

    def __init__(self, source):
        super().__init__()
        self.source, self.resets = source, 0

    def reset(self, *, seed=None, options=None):
        self.resets += 1
        return super().reset(seed=seed)

    def chance(self):
        return {
            "numpy": np.random.random,
            "random": random.random,
            "numba": _compiled_chance,
            "episodes": lambda: (self.np_random.random() + 0.37 * self.resets) % 1,
            "entropy": lambda: np.random.default_rng().random(),
        }[self.source]()


class Communal(Dial):
    """All its copies count one time."""

    clock = [0]  # noqa: RUF012
    time = property(lambda self: self.clock[0], lambda self, time: self.clock.__setitem__(0, time))

    def step(self, action):
        seen, paid, ended, _, info = super().step(action)
        return seen, paid, ended, self.time >= 4, info


_THE_DIAL = Dial()


def the_dial():
    return _THE_DIAL


class Outdated(Dial):
    def __init__(self, part):
        super().__init__()
        self.part = part

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0 if self.part == "reset" else slice(None)]

    def step(self, action):
        return super().step(action)[:4]


class Locked(gymnasium.Env):
    """Two doors that look alike open in turn, so no fixed choice gets through. Best: about -4."""

    observation_space, action_space, max_cycles = Box(0, 1, (1,)), Discrete(2), 30

    def reset(self, *, seed=None, options=None):
        self.passed = self.time = 0
        return np.ones(1, np.float32), {}

    def step(self, action):
        self.time += 1
        self.passed += int(action == self.passed)
        return np.ones(1, np.float32), -1.0, self.passed == 2, self.time == 30, {}


class Tightrope(Dial):
    """It states no limit. A miss ends it, and otherwise it lasts 300 steps."""

    max_cycles = None

    def step(self, action):
        seen, paid, *_ = super().step(action)
        return seen, 1.0, not paid, self.time == 300, {}


class Lights(gymnasium.Env):
    """Name the lit one of four, in a picture of bytes that go no higher than `top`."""

    action_space, max_cycles = Discrete(4), 1

    def __init__(self, top=1):
        self.observation_space, self.top = Box(0, top, (2, 2), np.uint8), top

    def reset(self, *, seed=None, options=None):
        self.lit = seed % 4
        return np.uint8(self.top * (np.arange(4) == self.lit)).reshape(2, 2), {}

    def step(self, action):
        return np.zeros((2, 2), np.uint8), float(action == self.lit), True, False, {}


class Masked(Dial):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0], {"action_mask": np.int8([1, 0])}


class Contest(ParallelEnv):
    """Each agent has a dial. `payoff` says what the cats' and the dogs' hits are worth to each."""

    metadata, max_cycles = {}, 4

    def __init__(self, cats=1, dogs=2, payoff=((1, -1), (-1, 1)), widths=(0, 0)):
        self.possible_agents = [f"cat_{i}" for i in range(cats)] + [f"dog_{i}" for i in range(dogs)]
        self.payoff, self.widths = np.array(payoff), widths

    def observation_space(self, agent):
        return Box(-1, 1, (1,))

    def action_space(self, agent):
        width = self.widths[agent.startswith("dog")]
        return Box(-1, 1, (width,)) if width else Discrete(2)

    def turn(self):
        self.needles = {agent: np.float32(self.rng.uniform(-1, 1, 1)) for agent in self.agents}
        return dict(self.needles)

    def reset(self, seed=None, options=None):
        self.rng, self.time, self.agents = np.random.default_rng(seed), 0, self.possible_agents[:]
        return self.turn(), {}

    def step(self, actions):
        self.time += 1
        hit = {a: (np.ravel(actions[a])[0] > 0) == (self.needles[a][0] > 0) for a in self.agents}
        hits = {k: np.mean([hit[a] for a in hit if a[:3] == k] or 0) for k in ("cat", "dog")}
        paid = self.payoff @ list(hits.values())
        rewards = {agent: paid[int(agent.startswith("dog"))] for agent in hit}
        seen, over = self.turn(), self.time == 4
        self.agents = [] if over else self.agents
        return seen, rewards, {}, dict.fromkeys(hit, over), {a: {"metrics": hits} for a in hit}


class Stateful(Contest):
    """Its episodes terminate, and then it has no state."""

    state_space = Box(-1, 1, (1,))

    def __init__(self, broken=False):
        super().__init__(payoff=[[1, 1], [1, 1]])
        self.broken = broken

    def step(self, actions):
        seen, paid, _, over, infos = super().step(actions)
        return seen, paid, over, {}, infos

    def state(self):
        assert not self.broken
        return self.needles[self.agents[0]]


class Legacy(ParallelEnv):
    """The sower leaves after one step. Two steps later, it is paid 6 if it chose 1."""

    metadata, max_cycles, possible_agents = {}, 3, ["sower", "reaper"]

    def observation_space(self, agent):
        return Box(0, 3, (1,))

    def action_space(self, agent):
        return Discrete(2)

    def reset(self, seed=None, options=None):
        self.time, self.agents = 0, self.possible_agents[:]
        return dict.fromkeys(self.agents, np.float32([0])), {}

    def step(self, actions):
        self.time, self.sown = self.time + 1, actions.get("sower", getattr(self, "sown", 0))
        ended = {agent: agent == "sower" or self.time == 3 for agent in self.agents}
        self.agents = [agent for agent in ended if not ended[agent]]
        rewards = {} if self.agents else {"sower": 6.0 * self.sown, "reaper": 2.0}
        return dict.fromkeys(ended, np.float32([self.time])), rewards, ended, {}, {}


def eastward(agent, observation, action, next_observation, reward, info):
    return {"east_by_north": 1e4 * float(action[0] + action[1] + 0 * observation[-1])}
