"""Runs jobs on worker processes, and replaces the workers that die or hang."""

import contextlib
import logging
import os
import select
import signal
import subprocess
import time
from collections import Counter, deque
from collections.abc import Sequence

from mahrl.errors import RunError
from mahrl.jobs import Job, Result
from mahrl.rollout.channel import Channel, nameless_file
from mahrl.rollout.executor import ATTEMPTS, STARTUP_SECONDS, Executor, Play
from mahrl.system import crash_context, machine

log = logging.getLogger(__name__)

CLOSING_SECONDS = 2.0  # for an idle worker to close its environments
FILES_EACH = 8  # two pipes, four memories, and a map of two of those


class _Worker:
    """One process, and the numbers of the jobs that it owes, in order."""

    def __init__(self, play: Play, timeout: float) -> None:
        (job_read, job_write), (result_read, result_write) = os.pipe(), os.pipe()
        jobs, results, self._last_words = nameless_file(), nameless_file(), nameless_file()
        self._crash_context = nameless_file()
        os.ftruncate(self._crash_context, crash_context.SIZE)
        passed = (self._last_words, self._crash_context, job_read, jobs, result_write, results)
        self.process = machine.start_module(
            *("mahrl.rollout.worker", os.getpid(), *passed),
            pass_fds=passed,
            stdin=subprocess.DEVNULL,
            stdout=2,  # stdout may be promised to JSON
        )
        os.close(job_read)
        os.close(result_write)
        self.outbox, self.inbox = Channel(job_write, jobs), Channel(result_read, results)
        self.owed: deque[int] = deque()
        self.timeout, self.ready = timeout, False
        self.deadline, self._slots = 0.0, set[int]()
        self._send(play)

    def give(self, numbers: Sequence[int], jobs: Sequence[Job]) -> None:
        self.owed.extend(numbers)
        if self.ready:
            self.outbox.rewind()
        self._send([jobs[number].for_holder_of(self._slots) for number in numbers])
        self.restart_clock()

    def _send(self, message: object) -> None:
        with contextlib.suppress(BrokenPipeError):  # its death is noticed when results are due
            self.outbox.send(message)

    def restart_clock(self) -> None:
        self.deadline = time.monotonic() + self.timeout + (0 if self.ready else STARTUP_SECONDS)

    def post_mortem(self, hung: bool) -> str:
        """End the process and say what became of it, with its traceback if it left one."""
        if hung:
            self.process.send_signal(signal.SIGUSR1)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(1)
        status, words = self.process.returncode, os.pread(self._last_words, 2**20, 0)
        if hung:
            fate = f"gave no answer in {self.timeout:g} s (worker_timeout)"
        elif status is not None and status < 0:
            fate = f"was ended by signal {-status} ({signal.strsignal(-status)})"
        else:
            fate = f"exited with status {status}"
        if place := crash_context.CrashContext(
            bytearray(os.pread(self._crash_context, crash_context.SIZE, 0))
        ).read():
            fate += f" in {place}"
        return f"worker {self.process.pid} {fate}\n{words.decode(errors='replace')}".strip()

    def dismiss(self) -> None:
        """Close its pipe. An idle worker then closes its environments and exits."""
        self.outbox.close()

    def close(self) -> None:
        """After `dismiss`."""
        if self.ready and not self.owed:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(CLOSING_SECONDS)
        # Its whole group, so that nothing a domain started is left behind.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.inbox.close()
        os.close(self._last_words)
        os.close(self._crash_context)


class PipeExecutor(Executor):
    """Job n goes to worker n % workers, so a slot stays put and workers need no feeding."""

    def __init__(self, play: Play, workers: int, timeout: float) -> None:
        if workers > (room := machine.room_for(FILES_EACH)):
            log.warning("`ulimit -n` leaves room for %d workers, not %d", room, workers)
        self._play, self._timeout, self.width = play, timeout, min(workers, room)
        self._jobs: Sequence[Job] = ()
        self._workers: list[_Worker] = []
        try:
            for _ in range(self.width):
                self._workers.append(_Worker(play, timeout))
        except BaseException:
            self.close()
            raise

    def submit(self, jobs: Sequence[Job]) -> None:
        self._jobs = jobs
        for first, worker in enumerate(self._workers[: len(jobs)]):
            worker.give(range(first, len(jobs), len(self._workers)), jobs)

    def collect(self) -> Result:
        results: dict[int, Result] = {}
        failures: Counter[int] = Counter()
        while busy := [worker for worker in self._workers if worker.owed]:
            speaking = _wait(busy)
            for worker in busy:
                if worker.inbox.pipe in speaking:
                    self._hear(worker, results, failures)
                elif time.monotonic() >= worker.deadline:
                    self._replace(worker, failures, hung=True)
        # Joining copies the results out of the shared memory, before any worker reuses it.
        return Result.join([results[number] for number in range(len(self._jobs))])

    def _hear(self, worker: _Worker, results: dict[int, Result], failures: Counter[int]) -> None:
        try:
            message = worker.inbox.receive()
        except EOFError:
            self._replace(worker, failures, hung=False)
            return
        if worker.ready:
            results[worker.owed.popleft()] = message
        worker.ready = True
        worker.restart_clock()

    def _replace(self, worker: _Worker, failures: Counter[int], hung: bool) -> None:
        report = worker.post_mortem(hung)
        failures[worker.owed[0]] += 1
        if failures[worker.owed[0]] == ATTEMPTS:
            raise RunError(f"a job failed {ATTEMPTS} times. The last time, {report}")
        log.warning("%s; running its jobs again on a new worker", report.splitlines()[0])
        log.debug("%s", report)
        successor = _Worker(self._play, self._timeout)
        self._workers[self._workers.index(worker)] = successor
        worker.dismiss()
        worker.close()
        successor.give(worker.owed, self._jobs)

    def process_ids(self) -> list[int]:
        return [worker.process.pid for worker in self._workers]

    def close(self) -> None:
        for worker in self._workers:
            worker.dismiss()
        while self._workers:
            self._workers.pop().close()


def _wait(workers: list[_Worker]) -> set[int]:
    """The pipes that have something to read, once one has or a deadline passes."""
    poll = select.poll()
    for worker in workers:
        poll.register(worker.inbox.pipe, select.POLLIN)
    seconds = min(worker.deadline for worker in workers) - time.monotonic()
    return {pipe for pipe, _ in poll.poll(1000 * min(max(seconds, 0), 3600))}
