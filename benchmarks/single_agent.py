"""Whole processes beside Stable-Baselines3 and SBX, from launch to 100 test episodes.

python benchmarks/single_agent.py [SEEDS]
"""

import statistics
import sys
import tempfile
import time

from common import peer_python, print_table, run_mahrl, run_peer

# The peers neither validate nor test along the way, so this gives both the same training frames.
EQUAL_WORK = ("validation.episodes=1", "validation.every=1e9", "test.every=1e9")
WORKS = {"cartpole_ppo": ("Stable-Baselines3", EQUAL_WORK), "pendulum_td3": ("SBX", ())}


def ours(config: str, seed: int, overrides: tuple[str, ...]) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        summary, seconds, _ = run_mahrl("run", config, f"seed={seed}", *overrides, "--out", folder)
    return seconds, summary["test"]["return"]


def theirs(config: str, seed: int) -> tuple[float, float]:
    start = time.perf_counter()
    score = run_peer("sb3", "single_agent.py", config, seed)["return"]
    return time.perf_counter() - start, score


def main(seeds: int) -> None:
    rows = []
    for config, (peer, overrides) in WORKS.items():
        runs = [
            (*theirs(config, seed), *ours(config, seed, overrides)) for seed in range(1, seeds + 1)
        ]
        slow, their_score, fast, score = map(statistics.median, zip(*runs, strict=True))
        times = f"{slow:.1f}", f"{their_score:.0f}", f"{fast:.1f}", f"{score:.0f}"
        rows.append([f"`{config}`", peer, *times, f"{slow / fast:.1f}"])
    print_table(["work", "peer", "its seconds", "its return", "seconds", "return", "x"], rows)


if __name__ == "__main__":
    peer_python("sb3")  # built before any clock starts
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 3)
