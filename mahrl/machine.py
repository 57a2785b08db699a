"""What this machine allows."""

import contextlib
import os
from pathlib import Path

import psutil


def cores() -> int:
    """The cores that this process may use, which under Slurm is its allocation."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def memory_limit() -> int:
    total = psutil.virtual_memory().total
    with contextlib.suppress(OSError, ValueError):  # no container, or "max"
        return min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total
