"""A memory task: a cue is shown only at the start, and must be repeated at the end."""

import gymnasium
import numpy as np


class Recall(gymnasium.Env):
    """A policy with no memory can only guess, and succeeds half the time."""

    observation_space = gymnasium.spaces.Box(-1, 1, (2,))  # the cue; whether to answer now
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, delay=8):
        self.delay = delay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.time = int(self.np_random.integers(2)), 0
        return np.array([2 * self.cue - 1, 0], np.float32), {}

    def step(self, action):
        self.time += 1
        ended = self.time > self.delay
        right = ended and action == self.cue
        observation = np.array([0, self.time == self.delay], np.float32)
        return observation, float(right), ended, False, {"is_success": right}
