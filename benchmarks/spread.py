"""`spread_mappo` between random play and a greedy script, all on the same held-out episodes.

python benchmarks/spread.py [SEEDS]
"""

import statistics
import sys
import tempfile
from collections.abc import Callable

import numpy as np
from common import print_table, run_mahrl

import mahrl

EPISODES = 300
PUSHES = np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]])  # of MPE's five actions
LOOK_AHEAD = 0.3  # seconds of coasting; the best of 0, 0.1, ... 0.6


def script(observations: dict, look_ahead: float = LOOK_AHEAD) -> dict:
    """Pair off the closest agent and landmark, again and again; then push each towards its own."""
    seen = np.array(list(observations.values()))
    offsets = seen[:, 4:10].reshape(3, 3, 2)
    distances, actions = np.linalg.norm(offsets, axis=2), {}
    for _ in range(3):
        agent, landmark = np.unravel_index(distances.argmin(), distances.shape)
        distances[agent], distances[:, landmark] = np.inf, np.inf
        miss = offsets[agent, landmark] - look_ahead * seen[agent, :2]
        actions[f"agent_{agent}"] = int(np.linalg.norm(miss - 0.15 * PUSHES, axis=1).argmin())
    return actions


def mean_return(act: Callable[[dict], dict], reset: Callable[[], None] = lambda: None) -> float:
    env, total = mahrl.make("pettingzoo:mpe/simple_spread-v4"), 0.0
    for seed in range(3 * 2**30, 3 * 2**30 + EPISODES):  # no run trains or validates on these
        observations, _ = env.reset(seed=seed)
        reset()
        while env.agents:
            observations, rewards, *_ = env.step(act(observations))
            total += statistics.fmean(rewards.values())
    return total / EPISODES


def main(seeds: int) -> None:
    rng = np.random.default_rng(0)
    floor = mean_return(lambda seen: {agent: int(rng.integers(len(PUSHES))) for agent in seen})
    ceiling = mean_return(script)
    scores = {"random": (floor, ""), "greedy script": (ceiling, "")}
    for seed in range(1, seeds + 1):
        with tempfile.TemporaryDirectory() as folder:
            _, seconds, _ = run_mahrl("run", "spread_mappo", f"seed={seed}", "--out", folder)
            team = mahrl.load(folder)
            scores[f"seed {seed}"] = mean_return(team.act, team.reset), f"{seconds:.0f}"
    print_table(
        ["team", "return", "gap closed", "seconds"],
        [
            [name, f"{score:.2f}", f"{(score - floor) / (ceiling - floor):.0%}", seconds]
            for name, (score, seconds) in scores.items()
        ],
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 3)
