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
OLD_GLIBC_KEPT_BYTES = 2**25  # the largest mmap threshold that older versions accept
OWN_CGROUPS, CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
SPARE_FILES = 32  # for logs, checkpoints, imports and a replaced worker

_PR_SET_PDEATHSIG, _M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = 1, -1, -3
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_SAME_HASHES = {"PYTHONHASHSEED": "0"}  # an env may go through a set of its agents' names

_share: int | None = None


def cores() -> int:
    """The cores that this process may use: by its affinity, its cgroups' quotas and Slurm."""
    allowed = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    slurm = os.environ.get("SLURM_CPUS_PER_TASK", "")
    return min(filter(None, (allowed, _quota(), slurm.isdecimal() and int(slurm), _share)))


def use_at_most(count: int) -> None:
    """For a process that shares the cores with its siblings."""
    global _share
    _share = count


@functools.cache
def _quota() -> int | None:
    quotas = _cgroup_limits("cpu", ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])
    return min((max(time // period, 1) for time, period in quotas), default=None)


def _cgroup_limits(controller: str, v2_files: list[str], v1_files: list[str]) -> list[list[int]]:
    """The numbers in those files, for its own cgroup and each one above it that sets a limit.

    A container's own cgroup is mounted as the root, whatever path the kernel gives for it.
    """
    lines, limits = [], []
    with contextlib.suppress(OSError):  # not Linux
        lines = OWN_CGROUPS.read_text(errors="surrogateescape").splitlines()
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        root = CGROUP_ROOT / controller if controllers else CGROUP_ROOT
        names, own = v1_files if controllers else v2_files, Path(path.lstrip("/"))
        for folder in (own, *own.parents):
            with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
                text = " ".join((root / folder / name).read_text() for name in names)
                limits.append([int(word) for word in text.split()])
    return [each for each in limits if min(each, default=0) > 0]  # v1 has -1 for none


def room_for(files_each: int) -> int:
    """How many processes it can hold so many open files for, under `ulimit -n`."""
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    limit = sys.maxsize if limit == resource.RLIM_INFINITY else limit
    return max((limit - psutil.Process().num_fds() - SPARE_FILES) // files_each, 1)


def memory_limit() -> int:
    limits = _cgroup_limits("memory", ["memory.max"], ["memory.limit_in_bytes"])
    return min([psutil.virtual_memory().total, *(limit for [limit] in limits)])


def keep_freed_memory() -> None:
    """Have the C library reuse large blocks, where it would map and fault in fresh pages."""
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None)  # glibc has it
    # Setting either threshold stops the other from adapting, so the one that can fail goes first.
    sizes = KEPT_BYTES, OLD_GLIBC_KEPT_BYTES
    if mallopt and any(mallopt(_M_MMAP_THRESHOLD, size) for size in sizes):
        mallopt(_M_TRIM_THRESHOLD, KEPT_BYTES)


def start_module(module: object, *arguments: object, **options: Any) -> subprocess.Popen[bytes]:
    """A fresh interpreter: fork is unsafe after OpenMP, and spawn would rerun the user's script."""
    path = {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    return subprocess.Popen(
        [sys.executable, "-P", "-m", *map(str, (module, *arguments))],
        env=_SAME_HASHES | dict(os.environ) | _ONE_THREAD | path,
        start_new_session=True,  # Ctrl-C is for the main process to handle
        **options,
    )


def die_with(parent: int) -> bool:
    """Have Linux kill this process when its parent dies. Returns False if it already has."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    return os.getppid() == parent
