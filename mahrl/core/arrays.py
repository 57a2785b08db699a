"""Names for the array types that pass between the parts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Floats = NDArray[np.float32]
type Doubles = NDArray[np.float64]
type Ints = NDArray[np.int64]
type Flags = NDArray[np.bool_]
type Seeds = NDArray[np.uint64]

# Weights by name. Each array's first axis runs over teams, or has length 1 if all share it.
type Parameters = dict[str, Floats]

# What a part saves: nested dicts whose leaves are arrays or JSON values.
type State = dict[str, Any]

type Metrics = dict[str, float]
