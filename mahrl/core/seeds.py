"""The seeds of episodes. They follow from the run's seed alone, never from a worker."""

import functools
import hashlib

import numpy as np

from mahrl.core.arrays import Seeds

# Seeds fit in 32 bits, since many envs hand them to generators that take no more. Each stream
# has a range of its own, (start, size), so the streams can never meet.
_RANGES = {"train": (0, 2**31), "validation": (2**31, 2**30), "test": (3 * 2**30, 2**30)}


@functools.lru_cache
def _origin(seed: int, stream: str) -> int:
    return int.from_bytes(hashlib.sha256(f"{seed} {stream}".encode()).digest()[:4])


def episode_seeds(seed: int, stream: str, first: int, count: int) -> Seeds:
    """[count] The seeds of a stream's episodes from number `first` on.

    None repeats within the stream's range: 2**31 episodes of training, 2**30 of the others.
    """
    (start, size), origin = _RANGES[stream], _origin(seed, stream) + first
    return (start + np.arange(origin, origin + count) % size).view(np.uint64)


def later_seeds(seeds: Seeds, episodes: int) -> Seeds:
    """The training seeds that come so many `episodes` after `seeds`."""
    return (seeds + np.uint64(episodes)) % np.uint64(_RANGES["train"][1])
