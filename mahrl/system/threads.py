"""Work in pieces that share the cores."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from mahrl.system.machine import cores


def in_threads[T](work: Callable[[int], T], pieces: int) -> list[T]:
    """`work` on each piece's number."""
    threads = max(min(cores(), pieces), 1)

    def share(thread: int) -> list[T]:
        return [
            work(i) for i in range(pieces * thread // threads, pieces * (thread + 1) // threads)
        ]

    helped = [pool().submit(share, thread) for thread in range(1, threads)]
    return share(0) + [done for each in helped for done in each.result()]


@functools.cache
def pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(cores(), "mahrl")


# A forked child has the pool but none of its threads.
os.register_at_fork(after_in_child=pool.cache_clear)
