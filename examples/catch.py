"""Catch: a Gymnasium env of pictures, with snapshots.

A paddle must catch the red ball. A green one falls beside it, and does not matter.
"""

import json

import gymnasium
import numpy as np

CELLS, PIXELS = 8, 3  # along a side; along a cell


class Catch(gymnasium.Env):
    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    observation_space = gymnasium.spaces.Box(0, 255, (CELLS * PIXELS, CELLS * PIXELS, 3), np.uint8)
    action_space = gymnasium.spaces.Discrete(3)  # left, stay, right

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.ball, self.decoy = self.np_random.choice(CELLS, 2, replace=False).tolist()
        self.paddle, self.row = CELLS // 2, 0
        return self.render(), {}

    def step(self, action):
        self.paddle = min(max(self.paddle + int(action) - 1, 0), CELLS - 1)
        self.row += 1
        ended, caught = self.row == CELLS - 1, self.paddle == self.ball
        return self.render(), float(ended and caught), ended, False, {"is_success": caught}

    def render(self):
        cells = np.zeros((CELLS, CELLS, 3), np.uint8)
        cells[self.row, self.ball, 0] = cells[self.row, self.decoy, 1] = 255
        cells[-1, self.paddle, 2] = 255
        return cells.repeat(PIXELS, axis=0).repeat(PIXELS, axis=1)

    def get_keys_to_action(self):
        return {("left",): 0, (): 1, ("right",): 2}

    # All that decides the future. An env that draws numbers in `step` adds its generator's state.
    def snapshot(self):
        return json.dumps([self.ball, self.decoy, self.paddle, self.row]).encode()

    def restore(self, snapshot):
        self.ball, self.decoy, self.paddle, self.row = json.loads(snapshot)
