"""Writes folders.tar.xz. It was run once, with mahrl at commit 4dfc948, in an empty folder."""

import shutil
import tarfile
from pathlib import Path

import mahrl

WORLDS = """
import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv


class Lamp(gymnasium.Env):
    observation_space, action_space, max_cycles = Box(0, 1, (2, 2), np.uint8), Discrete(4), 1

    def __init__(self, sides=4, doubled=False):
        self.pay = sides * (2 if doubled else 1)

    def reset(self, *, seed=None, options=None):
        self.lit = seed % 4
        return np.uint8(np.arange(4) == self.lit).reshape(2, 2), {}

    def step(self, action):
        return np.zeros((2, 2), np.uint8), self.pay * float(action == self.lit), True, False, {}


class Tug(ParallelEnv):
    metadata, max_cycles, possible_agents = {}, 3, ["left", "right"]

    def observation_space(self, agent):
        return Box(0, 9, (1,))

    def action_space(self, agent):
        return Box(-1, 1, (1,))

    def reset(self, seed=None, options=None):
        self.agents, self.time = self.possible_agents[:], 0
        return dict.fromkeys(self.agents, np.float32([seed % 9])), {}

    def step(self, actions):
        self.time += 1
        lead, over = float(actions["left"][0] - actions["right"][0]), self.time == 3
        seen, ended = (dict.fromkeys(self.agents, x) for x in (np.float32([self.time]), over))
        self.agents = [] if over else self.agents
        return seen, {"left": lead, "right": -lead / 2}, ended, {}, {}


def skills(agent, observation, action, next_observation, reward, info):
    return {"east": action[0]}
"""
ROVER = {"id": "rover", "size": 8, "steps": 8, "reward": "fraction"}
ROVER["pois"] = {"A": {"count": 2, "coupling": {"uav": 1}}}
PENDULUM = {"id": "gymnasium:Pendulum-v1", "max_episode_steps": 8}
CARTPOLE = {"id": "gymnasium:CartPole-v1", "max_episode_steps": 30}
LAMP, TUG = {"id": "worlds.py:Lamp", "sides": 3, "doubled": "no"}, {"id": "worlds.py:Tug"}
EVOLVING = {"population": 4, "episodes": 2, "hidden": [4]}
SKILLS = {"hidden": [4], "batch": 8, "first_updates": 4, "first_frames": 50, "buffer": 40}
ON_POLICY = {"envs": 2, "steps": 8, "hidden": [4]}
OFF_POLICY = ON_POLICY | {"warmup": 16, "batch": 8, "buffer": 64}
NORMALISED = {"normalise_observations": True, "normalise_rewards": True}
HIERARCHY = {"id": "hierarchical", "skills": SKILLS} | EVOLVING
BOTH = {"id": "both", "batch": 8, "buffer": 40, "updates_per_frame": 0.1}
RUNS = {
    "hierarchical": (ROVER, HIERARCHY),
    "own_skill": (ROVER, HIERARCHY | {"skills": SKILLS | {"rewards": "worlds.py:skills"}}),
    "dqn_selectors": (
        PENDULUM,
        HIERARCHY | {"selector": BOTH, "skills": SKILLS | {"rewards": "worlds.py:skills"}},
    ),
    "ccea": (TUG, {"id": "ccea", "credit": {"id": "fitness_critic", "hidden": [4]}} | EVOLVING),
    "merl": (PENDULUM, {"id": "merl", "learner": {"batch": 8, "buffer": 40}} | EVOLVING),
    "ppo": (LAMP, {"id": "ppo", "rate": {"start": 0.05}} | ON_POLICY),
    "mappo": (TUG, {"id": "mappo"} | ON_POLICY | NORMALISED),
    "a3c": (CARTPOLE, {"id": "a3c", "self_imitation": {"buffer": 64}} | ON_POLICY),
    "acktr": (CARTPOLE, {"id": "acktr"} | ON_POLICY),
    "dqn": (CARTPOLE, {"id": "dqn", "replay": "prioritised"} | OFF_POLICY | NORMALISED),
    "sac": (PENDULUM, {"id": "sac", "forward_model": {"hidden": [4], "batch": 8}} | OFF_POLICY),
    "d4pg": (PENDULUM, {"id": "d4pg", "atoms": 5} | OFF_POLICY),
    "matd3": (ROVER, {"id": "matd3"} | OFF_POLICY),
    "clone": (ROVER, {"id": "clone", "hidden": [4], "demonstrations": {"source": "demos"}}),
    "random": (CARTPOLE, {"id": "random", "episodes": 2}),
}
SHORT = {
    "workers": 0,
    "budget": {"generations": 4},
    "validation": {"episodes": 3, "every": 2},
    "test": {"episodes": 8, "interval_episodes": 4, "every": 10**6},
}
STUDY = """base: base.yaml
seeds: 2
variants:
  ppo: {}
  mappo: {method.id: mappo, method.envs: 2, method.steps: 8, method.hidden: [4]}
"""

if __name__ == "__main__":
    Path("worlds.py").write_text(WORLDS)
    mahrl.record({"domain": ROVER, "method": {"id": "random"}}, "demos", by="script", episodes=2)
    for name, (domain, method) in RUNS.items():
        mahrl.train(SHORT | {"domain": domain, "method": method}, out=f"runs/{name}")
    base = SHORT | {"domain": CARTPOLE, "method": {"id": "ppo", "epochs": 2} | ON_POLICY}
    Path("base.yaml").write_text(str(base))
    Path("study.yaml").write_text(STUDY)
    mahrl.ablate("study.yaml", "study")
    # One cell as a kill leaves it, and one that never began.
    Path("study/runs/ppo/seed_2/summary.json").unlink()
    shutil.rmtree("study/runs/mappo/seed_2")
    for pattern in ("log.txt", "*.lock", "checkpoint.previous.*"):
        for file in Path().rglob(pattern):
            file.unlink()
    with tarfile.open(Path(__file__).with_name("folders.tar.xz"), "w:xz") as archive:
        for name in ("runs", "demos", "study", "base.yaml", "study.yaml"):
            archive.add(name)
