"""Frames/s of Stable-Baselines3's A2C on Pong, in its own venv. A frame is one step of an env.

python atari_a2c.py UPDATES (dummy|subprocess)
"""

import json
import sys
import time

from stable_baselines3 import A2C
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack

ENVS, STEPS = 16, 5

if __name__ == "__main__":
    updates, form = int(sys.argv[1]), sys.argv[2]
    vector = {"dummy": DummyVecEnv, "subprocess": SubprocVecEnv}[form]
    envs = make_atari_env("ale_py:PongNoFrameskip-v4", ENVS, 1, vec_env_cls=vector)
    model = A2C("CnnPolicy", VecFrameStack(envs, 4), n_steps=STEPS, ent_coef=0.01, device="cpu")
    model.learn(3 * ENVS * STEPS)
    start = time.perf_counter()
    model.learn(updates * ENVS * STEPS, reset_num_timesteps=False)
    print(json.dumps({"rate": updates * ENVS * STEPS / (time.perf_counter() - start)}))
    envs.close()
