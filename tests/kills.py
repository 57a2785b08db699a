"""Kills a run's processes at random until it ends. `benchmarks/faults.py` uses it too."""

import contextlib
import random
import subprocess
import sys
import time
from collections import Counter

import psutil

import mahrl

OFTEN = ["workers=2", "checkpoint.generations=3"]


def start(*arguments):
    command = [sys.executable, "-P", "-m", "mahrl", *map(str, arguments), "--json"]
    return psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def under_fire(config, overrides, folder, kills, seed):
    """Returns the finished run, and how many workers and main processes were killed.

    Each kill waits until the run writes, and then for a moment more. It may fall in a checkpoint,
    a test, or a new worker's start.
    """
    rng, run, killed = random.Random(seed), mahrl.Run(folder), Counter()
    while True:
        began, fresh = time.time(), ("run", config, *overrides, *OFTEN, "--out", folder)
        process = start(*(("resume", folder) if run.config_file.exists() else fresh))
        while process.poll() is None and killed.total() < kills:
            if not run.config_file.exists() or run.config_file.stat().st_mtime < began:
                time.sleep(0.01)
                continue
            time.sleep(rng.expovariate(5))
            with contextlib.suppress(psutil.NoSuchProcess, IndexError):
                victim = process if rng.random() < 0.5 else rng.choice(process.children())
                if victim.status() != psutil.STATUS_ZOMBIE:
                    victim.kill()
                    killed["main" if victim is process else "worker"] += 1
                if victim is process:
                    break
        errors = process.communicate()[1]
        if process.returncode == 0:
            return run, killed
        # Three kills in one job end a run, as they should.
        assert process.returncode == -9 or "a job failed 3 times" in errors, errors
