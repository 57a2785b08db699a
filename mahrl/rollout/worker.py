"""A worker process: `python -m mahrl.rollout.worker`, started by `pipes.py`."""

import contextlib
import faulthandler
import itertools
import mmap
import os
import signal
import sys
import traceback

from mahrl.errors import RunError
from mahrl.rollout.channel import Channel
from mahrl.system import crash_context, machine


def serve(inbox: Channel, outbox: Channel) -> None:
    """Take the player, say when it is ready, then play lists of jobs until the pipe closes."""
    play = inbox.receive()
    play.warm_up()
    outbox.send("ready")
    for batch in itertools.count():
        try:
            jobs = inbox.receive()
        except EOFError:
            play.close()
            return
        if batch:  # the first jobs can come before "ready" has been read
            outbox.rewind()
        for job in jobs:
            outbox.send(play(job))


def main(parent: int, last_words: int, footprints: int, *descriptors: int) -> None:
    # A closed pipe ends only an idle worker; this also ends one that hangs.
    if not machine.die_with(parent):
        return
    if sys.platform == "linux":
        # Otherwise a waking worker pushes the main process off its core before the others are fed.
        with contextlib.suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    machine.keep_freed_memory()
    crash_context.CRASH_CONTEXT.memory = mmap.mmap(footprints, crash_context.SIZE)
    faulthandler.enable(last_words)
    faulthandler.register(signal.SIGUSR1, last_words, chain=True)
    try:
        serve(Channel(*descriptors[:2]), Channel(*descriptors[2:]))
    except BaseException as error:
        crash_context.CRASH_CONTEXT.clear()
        words = str(error) if isinstance(error, RunError) else traceback.format_exc()
        os.write(last_words, words.encode(errors="replace"))
        sys.exit(1)
    sys.stdout.flush()
    os._exit(0)  # the main process is waiting, and unloading numba takes a while


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
