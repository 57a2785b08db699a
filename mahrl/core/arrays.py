"""Names for the array types that pass between the parts."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float32]
Doubles: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]
Seeds: TypeAlias = NDArray[np.uint64]

# Weights by name. Each array's first axis runs over teams, or has length 1 if all share it.
Parameters: TypeAlias = dict[str, Floats]

# What a part saves: nested dicts whose leaves are arrays or JSON values.
State: TypeAlias = dict[str, Any]

Metrics: TypeAlias = dict[str, float]
