"""Trains configs over several seeds, one whole process at a time, and prints a row for each.

python benchmarks/learning.py rover_2uav --seeds 10 [--cold] [--set key=value ...]
"""

import argparse
import os
import statistics
import tempfile

from common import print_table, run_mahrl


def row(config: str, seeds: int, overrides: list[str], cold: bool) -> list[object]:
    runs = []
    for seed in range(1, seeds + 1):
        with tempfile.TemporaryDirectory() as folder:
            env = os.environ | ({"NUMBA_CACHE_DIR": f"{folder}/cache"} if cold else {})
            arguments = config, f"seed={seed}", *overrides, "--out", f"{folder}/run"
            runs.append(run_mahrl("run", *arguments, env=env))
    summaries, seconds, megabytes = zip(*runs, strict=True)
    measure = "return" if summaries[0]["test"]["success"] is None else "success"
    scores = [summary["test"][measure] for summary in summaries]
    return [
        f"`{config}`",
        f"{statistics.median(summary['frames'] for summary in summaries):,.0f}",
        f"{measure} {statistics.median(scores):.4g}",
        " ".join(f"{score:.4g}" for score in scores),
        f"{statistics.median(seconds):.1f}",
        f"{max(megabytes):.0f}",
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", nargs="+")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--set", nargs="*", default=[], help="overrides")
    parser.add_argument("--cold", action="store_true", help="compile the kernels in every run")
    given = parser.parse_args()
    print_table(
        ["config", "frames", "median", "each seed", "seconds", "peak MB"],
        [row(config, given.seeds, given.set, given.cold) for config in given.configs],
    )
