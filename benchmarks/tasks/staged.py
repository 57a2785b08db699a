"""What the four staged tasks share: PettingZoo's bookkeeping. Only the last stage is rewarded."""

import random

import numpy as np
from gymnasium.spaces import Box
from pettingzoo import ParallelEnv

MOVES = ((0, 0), (1, 0), (-1, 0), (0, 1), (0, -1), (0, 0))


class Staged(ParallelEnv):
    """A subclass has `begin`, `advance`, `see` and `potentials`. Skills earn their rises."""

    def __init__(self, agents, steps, observed, action_space, skills):
        self.metadata = {"name": type(self).__name__.lower()}
        self.possible_agents, self.max_cycles, self.skills = agents, steps, skills
        self.spaces = Box(-np.inf, np.inf, (observed,)), action_space

    def observation_space(self, agent):
        return self.spaces[0]

    def action_space(self, agent):
        return self.spaces[1]

    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.possible_agents), 0
        self.begin(random.Random(seed))
        return self.observations(), {agent: {} for agent in self.agents}

    def observations(self):
        return {agent: np.array(self.see(i), np.float32) for i, agent in enumerate(self.agents)}

    def step(self, actions):
        agents, self.time = self.agents, self.time + 1
        before = [self.potentials(i) for i in range(len(agents))] if self.skills else ()
        solved = self.advance([actions[agent] for agent in agents])
        infos = {agent: {"is_success": solved} for agent in agents}
        for i, old in enumerate(before):
            rises = {name: value - old[name] for name, value in self.potentials(i).items()}
            infos[agents[i]]["skill_rewards"] = rises
        late = self.time == self.max_cycles and not solved
        shared = (dict.fromkeys(agents, each) for each in (float(solved), solved, late))
        outcome = self.observations(), *shared, infos
        self.agents = [] if solved or late else agents
        return outcome


def steps_between(one, other):
    return abs(one[0] - other[0]) + abs(one[1] - other[1])
