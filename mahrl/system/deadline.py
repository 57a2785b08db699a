"""A time limit on code that runs in this process."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from mahrl.errors import RunError


@contextmanager
def deadline(seconds: float) -> Iterator[None]:
    """Raise RunError inside the code if it overruns.

    There is no limit off the main thread, or while the program has an alarm of its own.
    """
    if (
        threading.current_thread() is not threading.main_thread()
        or signal.getitimer(signal.ITIMER_REAL)[0]
    ):
        yield
        return

    def expire(*_: object) -> None:
        raise RunError(f"gave no answer in {seconds:g} s (worker_timeout)")

    earlier = signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, min(seconds, 1e8))
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier or signal.SIG_DFL)
