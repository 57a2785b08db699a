"""A whole training process of Stable-Baselines3 or SBX. Runs in their own venv.

Like a mahrl run, it ends with 100 greedy test episodes, and prints their mean return as JSON.
"""

import json
import sys

import numpy as np
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy


def cartpole_ppo(seed):
    """The settings of configs/cartpole_ppo.yaml, ReLU included."""
    import torch
    from stable_baselines3 import PPO

    model = PPO(
        "MlpPolicy",
        make_vec_env("CartPole-v1", 8, seed),
        n_steps=32,
        batch_size=256,
        n_epochs=20,
        gamma=0.98,
        gae_lambda=0.8,
        learning_rate=lambda remaining: 1e-3 * remaining,
        clip_range=lambda remaining: 0.2 * max(remaining, 0),
        policy_kwargs={"activation_fn": torch.nn.ReLU},
        seed=seed,
    )
    return model.learn(100_000), "CartPole-v1"


def pendulum_td3(seed):
    """The RL Zoo's settings: 400x300, and one update a step after 10,000 steps."""
    from sbx import TD3
    from stable_baselines3.common.noise import NormalActionNoise

    model = TD3(
        "MlpPolicy",
        "Pendulum-v1",
        gamma=0.98,
        buffer_size=200_000,
        learning_starts=10_000,
        learning_rate=1e-3,
        batch_size=256,
        action_noise=NormalActionNoise(np.zeros(1), np.full(1, 0.1)),
        policy_kwargs={"net_arch": [400, 300]},
        seed=seed,
    )
    return model.learn(20_000), "Pendulum-v1"


if __name__ == "__main__":
    seed = int(sys.argv[2])
    model, env = {"cartpole_ppo": cartpole_ppo, "pendulum_td3": pendulum_td3}[sys.argv[1]](seed)
    mean, _ = evaluate_policy(model, make_vec_env(env, 10, 1000 + seed), 100)
    print(json.dumps({"return": float(mean)}))
