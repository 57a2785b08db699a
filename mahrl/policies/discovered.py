"""What a discovered skill aims at.

An aim is five whole numbers, (a, b, c, d, is_distance). The first four are places in an
observation s, counted from 1, where place 0 reads as zero. The skill earns the rise of
s[a] - s[b], or if `is_distance`, the fall in the length of (s[a] - s[b], s[c] - s[d]).
"""

import numpy as np

from mahrl.core.arrays import Array, Floats, Ints


def progress(aims: Ints, before: Floats, after: Floats) -> Floats:
    """[aims, rows] What each aim earns in steps between those observations [rows, size]."""
    return _potentials(aims, after) - _potentials(aims, before)


def _potentials(aims: Ints, observations: Floats) -> Floats:
    """[aims, rows] from `aims` [aims, 5] and `observations` [rows, size]."""
    values = np.concatenate([np.zeros((1, len(observations)), np.float32), observations.T])
    first, second = values[aims[:, 0]] - values[aims[:, 1]], values[aims[:, 2]] - values[aims[:, 3]]
    found: Floats = np.where(aims[:, 4:], -np.sqrt(first * first + second * second), first)
    return found


def descriptions(aims: Array) -> list[str]:
    """In words, with places counted from 0."""

    def places(*numbers: int) -> str:
        return f"[{', '.join(str(each - 1) for each in numbers if each)}]"

    return [
        f"bring {places(a, c)} to {places(b, d) if b else 0}"
        if is_distance
        else f"raise {places(a)}"
        if a
        else f"lower {places(b)}"
        if b
        else "none yet"
        for a, b, c, d, is_distance in aims.tolist()
    ]
