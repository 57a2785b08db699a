"""Processors, limits and C libraries other than this machine's."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from mahrl.system import machine

# One row by one column, over a pair of bfloat16: 2 x 4 + 3 x 5 and a bias of 1.
PAIRED_PRODUCT = """
import numba, numpy as np
from mahrl.networks.cpu.intrinsics import LANES, tile

def pair(low, high):
    words = np.float32([low, high]).view(np.uint32)
    return np.full(LANES, words[0] >> 16 | words[1], np.uint32)

@numba.njit
def product(out, left, right, bias):
    tile((out, 0, 0), (left, 0, 0), (right, 0, 0), (bias, 0, 0), 1, 1, 1, 1, np.float32(0))

product(out := np.zeros(LANES, "f"), pair(2, 3), pair(4, 5), np.ones(LANES, "f"))
print(LANES, out[0])
"""


def printed(code, **variables):
    own = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_CPU")}
    return subprocess.check_output([sys.executable, "-c", code], env=own | variables, text=True)


def test_kernels_are_written_for_numbas_target_and_not_for_the_host():
    assert printed(PAIRED_PRODUCT, NUMBA_CPU_NAME="generic") == "8 24.0\n"
    lanes = "from mahrl.networks.cpu.intrinsics import LANES; print(LANES)"
    assert printed(lanes, NUMBA_CPU_FEATURES="+avx2,+avx512f") == "16\n"


MIB = 2**20
NESTED_V2 = {
    "slurm/memory.max": 900 * MIB,
    "slurm/cpu.max": "300000 100000",
    "slurm/job:7/memory.max": 500 * MIB,
    "slurm/job:7/cpu.max": "450000 100000",
    "slurm/job:7/step/memory.max": "max",
    "slurm/job:7/step/cpu.max": "max 100000",
    "slurm/job:8/memory.max": MIB,
}
NESTED_V1 = {
    "memory/memory.limit_in_bytes": 2**63 - 4096,
    "memory/job/memory.limit_in_bytes": 500 * MIB,
    "memory/other/memory.limit_in_bytes": MIB,
    "cpu/cpu.cfs_quota_us": 150000,
    "cpu/cpu.cfs_period_us": 50000,
    "cpu/job/cpu.cfs_quota_us": -1,
    "cpu/job/cpu.cfs_period_us": 100000,
}


@pytest.mark.parametrize(
    ("own", "tree"),
    [
        ("0::/slurm/job:7/step", NESTED_V2),
        ("5:pids:/other\n4:memory:/job/step\n3:cpu,cpuacct:/job\n0::/", NESTED_V1),
        ("0::/docker/seen/as/root", {"memory.max": 500 * MIB, "cpu.max": "300000 100000"}),
    ],
)
def test_the_least_limit_along_the_path_of_cgroups_holds(own, tree, monkeypatch):
    for name, text in (tree | {"own": own}).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"{text}\n")
    monkeypatch.setattr(machine, "OWN_CGROUPS", Path("own"))
    monkeypatch.setattr(machine, "CGROUP_ROOT", Path())
    assert (machine.memory_limit(), machine._quota.__wrapped__()) == (500 * MIB, 3)


@pytest.mark.parametrize(
    ("cap", "thresholds"),
    [
        (2**40, {"mmap": 256 * MIB, "trim": 256 * MIB}),
        (32 * MIB, {"mmap": 32 * MIB, "trim": 256 * MIB}),
        (MIB, {}),
    ],
)
def test_the_mmap_threshold_is_never_frozen_at_its_small_start(cap, thresholds, monkeypatch):
    accepted = {}

    def mallopt(option, size):
        name = {-1: "trim", -3: "mmap"}[option]
        return (name == "trim" or size <= cap) and accepted.setdefault(name, size)

    monkeypatch.setattr(machine.ctypes, "CDLL", lambda _: SimpleNamespace(mallopt=mallopt))
    machine.keep_freed_memory()
    assert accepted == thresholds
