"""TD3 updates a second from a full replay buffer, sampling included. Prints JSON.

python td3_updates.py SECONDS sbx|stable_baselines3 INPUTS WIDTH BATCH
"""

import importlib
import json
import sys
import time

import gymnasium
import numpy as np

ACTIONS, ROWS = 2, 20_000


class Noise(gymnasium.Env):
    def __init__(self, inputs):
        self.observation_space = gymnasium.spaces.Box(-1, 1, (inputs,))
        self.action_space = gymnasium.spaces.Box(-1, 1, (ACTIONS,))

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), float(action[0]), False, False, {}


def main(seconds, library, inputs, width, batch):
    keys = {"policy_kwargs": {"net_arch": [width, width]}, "buffer_size": ROWS}
    model = importlib.import_module(library).TD3(
        "MlpPolicy", Noise(inputs), learning_starts=ROWS, **keys
    )
    model.learn(ROWS // 10)
    updates = 100 if width < 100 else 20  # in one call, which SBX compiles into one loop

    def work():
        model.train(gradient_steps=updates, batch_size=batch)
        if library == "sbx":  # JAX returns before its work is done
            np.asarray(model.policy.qf_state.step)

    work(), work()
    start, done = time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        work()
        done += updates
    print(json.dumps({library: done / (time.perf_counter() - start)}))


if __name__ == "__main__":
    main(float(sys.argv[1]), sys.argv[2], *map(int, sys.argv[3:]))
