"""What this machine allows, and the starting of processes on it."""

import contextlib
import ctypes
import functools
import os
import resource
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

import psutil

KEPT_BYTES = 2**28
SPARE_FILES = 32  # for logs, checkpoints, imports and a replaced worker

_PR_SET_PDEATHSIG, _M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = 1, -1, -3
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")

_share: int | None = None


def cores() -> int:
    """The cores that this process may use: by its affinity, its container's quota and Slurm."""
    allowed = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    slurm = os.environ.get("SLURM_CPUS_PER_TASK", "")
    return min(filter(None, (allowed, _quota(), slurm.isdecimal() and int(slurm), _share)))


def use_at_most(count: int) -> None:
    """For a process that shares the cores with its siblings."""
    global _share
    _share = count


@functools.cache
def _quota() -> int | None:
    with contextlib.suppress(OSError, ValueError):  # no container, or "max"
        time, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        return max(time // period, 1)
    return None


def room_for(files_each: int) -> int:
    """How many processes it can hold so many open files for, under `ulimit -n`."""
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    limit = sys.maxsize if limit == resource.RLIM_INFINITY else limit
    return max((limit - psutil.Process().num_fds() - SPARE_FILES) // files_each, 1)


def memory_limit() -> int:
    total = psutil.virtual_memory().total
    with contextlib.suppress(OSError, ValueError):  # no container, or "max"
        return min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total


def keep_freed_memory() -> None:
    """Have the C library reuse large blocks, where it would map and fault in fresh pages."""
    if sys.platform == "linux":
        for option in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, KEPT_BYTES)


def start_module(module: object, *arguments: object, **options: Any) -> "subprocess.Popen[bytes]":
    """A fresh interpreter: fork is unsafe after OpenMP, and spawn would rerun the user's script."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", *map(str, (module, *arguments))],
        env=os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        start_new_session=True,  # Ctrl-C is for the main process to handle
        **options,
    )


def die_with(parent: int) -> bool:
    """Have Linux kill this process when its parent dies. Returns False if it already has."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    return os.getppid() == parent
