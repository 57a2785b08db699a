"""The long fault tests: random kills, a read-only install, and runs of 100M frames.

python benchmarks/faults.py [kills read_only soak] [--kills 200]
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections import Counter

import numpy as np
import psutil
from common import HERE, print_table

import mahrl

sys.path.append(str(HERE.parent / "tests"))
from kills import start, under_fire

QUICK_TESTS = ["test.episodes=4", "test.interval_episodes=2"]
# A few seconds each, so that every one is killed at all stages.
RUNS = {
    "rover_2uav": ["method.selector=both", "budget.frames=2e6"],
    "rover_loose_ccea": ["budget.frames=8e6"],
    "rover_loose_merl": ["budget.frames=6e5"],
    "rover_loose_mappo": ["budget.frames=2e5"],
    "rover_loose_matd3": ["budget.frames=1e5"],
    "rover_own_keys": ["budget.frames=1e5"],
    "cartpole_ppo": ["budget.frames=3e4"],
    "cartpole_acktr": ["budget.frames=4e4", "method.curiosity=true"],
    "cartpole_dqn": ["budget.frames=2e4"],
    "pendulum_sac": ["budget.frames=6e3"],
    "docking_d4pg": ["budget.frames=6e4", "method.replay=prioritised"],
    "key_door_a3c": ["budget.frames=5e4", "method.self_imitation=true", "method.refresh=true"],
    "power_puzzle_fractal": ["budget.frames=1e4", "validation.episodes=2"],
    "imitation_distance": ["budget.frames=2e5"],
    "connected_goals": ["budget.frames=6e4", "method.forward_model=true"],
    "docking_forward_model": ["budget.frames=6e4"],
}


def kills(count: int) -> None:
    rows, total = [], Counter()
    for seed, (config, keys) in enumerate(RUNS.items()):
        keys = [*keys, *QUICK_TESTS]
        with tempfile.TemporaryDirectory() as folder:
            whole = mahrl.train(config, keys, f"{folder}/whole", quiet=True).summary["digest"]
            due = -(-(count - total.total()) // (len(RUNS) - seed))
            run, killed = under_fire(config, keys, f"{folder}/killed", due, seed)
            rows.append(
                [f"`{config}`", killed["worker"], killed["main"], run.summary["digest"] == whole]
            )
        total += killed
    same = all(row[3] for row in rows)
    header = ["config", "workers killed", "main process killed", "same digest"]
    print_table(header, [*rows, ["all", total["worker"], total["main"], same]])
    if not same:
        raise SystemExit("a killed run ended elsewhere")


def read_only(_: int) -> None:
    """The checkout, the venv and the home folder are read-only, so no kernel can be cached."""
    with tempfile.TemporaryDirectory() as folder:
        whole = mahrl.train("rover_2uav", [], f"{folder}/whole", quiet=True).summary["digest"]
        os.mkdir(home := f"{folder}/home")  # noqa: PTH102
        places = map(shlex.quote, (sys.prefix, str(HERE.parent), home))
        script = "".join(f"mount --bind -o ro {each} {each}\n" for each in places)
        script += f"ulimit -n 256; {shlex.quote(sys.executable)} -m mahrl run rover_2uav --out run"
        environment = {"PATH": os.environ["PATH"], "HOME": home}
        shell = ["unshare", "--map-root-user", "--mount", "bash", "-ec", script]
        subprocess.run(shell, env=environment, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        summary = mahrl.Run(f"{folder}/run").summary
        print_table(
            ["read-only install", "same digest"], [[summary["status"], summary["digest"] == whole]]
        )


def soak(_: int) -> None:
    rows = []
    for config in ("rover_2uav", "rover_loose_ccea"):
        with tempfile.TemporaryDirectory() as folder:
            keys, samples = ["budget.frames=1e8", "checkpoint.seconds=2"], []
            process = start("run", config, *keys, "--out", folder)
            while process.poll() is None:
                try:
                    every = [process, *process.children()]
                    samples.append(
                        np.sum([(e.memory_info().rss, e.num_fds()) for e in every], axis=0)
                    )
                except psutil.Error:
                    break
                time.sleep(0.2)
            errors = process.communicate()[1]
            assert process.returncode == 0, errors
        fifths = np.array([np.median(each, axis=0) for each in np.array_split(samples, 5)[1:]])
        megabytes, descriptors = (
            " ".join(f"{v:.0f}" for v in each) for each in (fifths / [1e6, 1]).T
        )
        rows.append([f"`{config}`", megabytes, descriptors])
    print_table(["100M frames", "MB, in the last four fifths", "open files"], rows)


TASKS = {each.__name__: each for each in (kills, read_only, soak)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--kills", type=int, default=200)
    given = parser.parse_args()
    for task in given.tasks:
        TASKS[task](given.kills)
