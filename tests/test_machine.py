"""Processors, limits and C libraries other than this machine's."""

import os
import subprocess
import sys

# One row by one column, over a pair of bfloat16: 2 x 4 + 3 x 5 and a bias of 1.
PAIRED_PRODUCT = """
import numba, numpy as np
from mahrl.networks.intrinsics import LANES, tile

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
    lanes = "from mahrl.networks.intrinsics import LANES; print(LANES)"
    assert printed(lanes, NUMBA_CPU_FEATURES="+avx2,+avx512f") == "16\n"
