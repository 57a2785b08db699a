"""The seeds of episodes. They follow from the run's seed alone, never from a worker."""

import functools
import hashlib

import numpy as np

from mahrl.arrays import Seeds

# A seed carries its stream in its top bits, so the streams can never meet.
_STREAMS = ("train", "validation", "test")
_STREAM_SHIFT = 60


@functools.lru_cache
def _origin(seed: int, stream: str) -> int:
    hashed = int.from_bytes(hashlib.sha256(f"{seed} {stream}".encode()).digest())
    return (_STREAMS.index(stream) << _STREAM_SHIFT) + hashed % (1 << _STREAM_SHIFT - 1)


def episode_seeds(seed: int, stream: str, first: int, count: int) -> Seeds:
    """[count] The seeds of a stream's episodes from number `first` on. All differ."""
    start = _origin(seed, stream) + first
    return np.arange(start, start + count).view(np.uint64)
