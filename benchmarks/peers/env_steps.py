"""Steps a second of a peer's world alone, under actions drawn beforehand. Prints JSON.

python env_steps.py SECONDS vmas AGENTS ENVS | SECONDS mpe2 AGENTS
"""

import json
import sys
import time
from itertools import cycle

STEPS = 70  # in an episode


def vmas_episode(agents, envs):
    import torch
    import vmas

    torch.set_grad_enabled(False)
    env = vmas.make_env("discovery", envs, continuous_actions=True, seed=0, n_agents=agents)
    actions = cycle([env.get_random_actions() for _ in range(STEPS)])

    def some_steps():  # too slow for whole episodes, so it is spared its resets
        env.step(next(actions))
        return envs

    return some_steps


def mpe2_episode(agents):
    from mpe2 import simple_spread_v4

    env = simple_spread_v4.parallel_env(N=agents, max_cycles=STEPS, continuous_actions=True)
    env.reset(seed=0)
    actions = [{each: env.action_space(each).sample() for each in env.agents} for _ in range(STEPS)]

    def episode():
        env.reset()
        for each in actions:
            env.step(each)
        return STEPS

    return episode


if __name__ == "__main__":
    seconds, peer, sizes = float(sys.argv[1]), sys.argv[2], map(int, sys.argv[3:])
    work = {"vmas": vmas_episode, "mpe2": mpe2_episode}[peer](*sizes)
    work()
    start, frames = time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        frames += work()
    print(json.dumps({peer: frames / (time.perf_counter() - start)}))
