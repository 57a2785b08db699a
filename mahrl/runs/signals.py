"""Ctrl-C and SIGTERM ask a run to stop at the end of its generation."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

ECHO_SECONDS = 0.2  # `timeout`, make and shells can each pass on the same signal


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """An event that the first signal sets. A second Ctrl-C raises KeyboardInterrupt at once."""
    requested, first = threading.Event(), 0.0

    def handle(number: int, _: object) -> None:
        nonlocal first
        if not requested.is_set():
            first = time.monotonic()
            requested.set()
            if number == signal.SIGINT and os.isatty(2):
                os.write(2, b"\nStopping after this generation. Ctrl-C again stops at once.\n")
        elif number == signal.SIGINT and time.monotonic() - first > ECHO_SECONDS:
            raise KeyboardInterrupt

    # Only the main thread may handle signals.
    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
    earlier = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield requested
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler or signal.SIG_DFL)
