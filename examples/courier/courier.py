"""Couriers lift a parcel together, then carry it to a depot. Only the delivery is rewarded.

It is a plain PettingZoo environment. All that it adds for mahrl is in its infos.
"""

import numpy as np
from gymnasium.spaces import Box
from pettingzoo import ParallelEnv

PLACES = ("parcel", "depot")
SPEED, REACH = 0.1, 0.15


class Courier(ParallelEnv):
    def __init__(self, couriers=2, steps=40):
        self.metadata = {"name": "courier"}
        self.possible_agents = [f"courier_{i}" for i in range(couriers)]
        self.max_cycles = steps
        # The ways to the parcel and to the depot, then 1 if the parcel is lifted, else -1.
        self._observation_space, self._action_space = Box(-1, 1, (5,)), Box(-1, 1, (2,))

    def observation_space(self, agent):
        return self._observation_space

    def action_space(self, agent):
        return self._action_space

    def reset(self, seed=None, options=None):
        rng = np.random.default_rng(seed)
        self.agents = list(self.possible_agents)
        self.positions, self.places = rng.random((len(self.agents), 2)), rng.random((2, 2))
        self.lifted, self.time = False, 0
        return self._observe(), {agent: {} for agent in self.agents}

    def step(self, actions):
        before = self._distances()
        moves = np.array([actions[agent] for agent in self.agents])
        self.positions = (self.positions + SPEED * moves).clip(0, 1)
        after = self._distances()
        at_parcel, at_depot = (after <= REACH).all(axis=0).tolist()
        delivered = self.lifted and at_depot
        self.lifted, self.time = self.lifted or at_parcel, self.time + 1
        out_of_time = self.time == self.max_cycles and not delivered

        infos = {
            agent: {
                "skill_rewards": {
                    f"go_to_{p}": gain for p, gain in zip(PLACES, gains, strict=True)
                },
                "is_success": delivered,
                "metrics": {"lifted": self.lifted},
            }
            for agent, gains in zip(self.agents, ((before - after) / SPEED).tolist(), strict=True)
        }
        shared = (float(delivered), delivered, out_of_time)
        outcome = self._observe(), *(dict.fromkeys(self.agents, each) for each in shared), infos
        if delivered or out_of_time:
            self.agents = []
        return outcome

    def _ways(self):
        """[couriers, places, 2]"""
        return self.places - self.positions[:, None]

    def _distances(self):
        return np.sqrt(np.square(self._ways()).sum(axis=2))

    def _observe(self):
        rows = np.full((len(self.agents), 5), 1 if self.lifted else -1, np.float32)
        rows[:, :4] = self._ways().reshape(-1, 4)
        return dict(zip(self.agents, rows, strict=True))
