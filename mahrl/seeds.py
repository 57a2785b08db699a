"""Every random stream, derived from the run's seed, a purpose and a counter.

No generator outlives a generation, so none needs saving and none depends on a worker.
"""

import hashlib

import numpy as np

from mahrl.arrays import Seeds

# An episode's seed carries its stream in its top bits, so the streams can never meet.
_EPISODE_STREAMS = ("train", "validation", "test")
_STREAM_SHIFT = 60


def _hash(*parts: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=16).digest())


def generator(seed: int, purpose: str, counter: int = 0) -> np.random.Generator:
    return np.random.default_rng(_hash(seed, purpose, counter))


def episode_seeds(seed: int, stream: str, first: int, count: int) -> Seeds:
    """[count] The seeds of a stream's episodes from number `first` on. All differ."""
    start = _hash(seed, stream) % 2 ** (_STREAM_SHIFT - 1) + first
    start += _EPISODE_STREAMS.index(stream) << _STREAM_SHIFT
    return np.arange(count, dtype=np.uint64) + np.uint64(start)
