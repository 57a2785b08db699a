"""What a run tells its user: a bar on a terminal, plain lines in a pipe, and the text log."""

import contextlib
import logging
import sys
import time
from pathlib import Path

from rich import progress
from rich.console import Console

from mahrl.core.scores import figure

LINE_SECONDS = 5.0

log = logging.getLogger("mahrl")


class _LogFile(logging.FileHandler):
    """On a full disk it keeps quiet, since the run's own files then fail with the cause."""

    def handleError(self, record: logging.LogRecord) -> None:  # noqa: N802
        if not isinstance(sys.exception(), OSError):
            super().handleError(record)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            super().close()


class Reporter:
    """While open, copies the package's log into `log_file`, and shows its warnings."""

    def __init__(self, log_file: Path, quiet: bool) -> None:
        self._quiet, self._last_line = quiet, -LINE_SECONDS
        self._file = _LogFile(log_file, encoding="utf-8")
        self._file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        self._handlers: list[logging.Handler] = [self._file]
        if not log.hasHandlers():  # the handler above would silence logging's own last resort
            self._handlers += [logging.lastResort] if logging.lastResort else []
        self._level = log.level
        log.setLevel(logging.INFO)
        for handler in self._handlers:
            log.addHandler(handler)

        self._bar = progress.Progress(
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.TimeElapsedColumn(),
            console=Console(),
            disable=quiet or not sys.stdout.isatty(),
            refresh_per_second=5,
        )
        self._task = self._bar.add_task("starting", total=None)
        if not self._bar.disable:
            self._bar.start()

    def say(self, text: str) -> None:
        log.info("%s", text)
        if not self._quiet:
            print(text, flush=True)

    def advance(self, done: float | None, frames: int, score: float | None, rate: float) -> None:
        """`done` is the share of the budget spent, if that is known."""
        line_is_due = time.monotonic() - self._last_line >= LINE_SECONDS
        if self._bar.disable and not line_is_due:
            return
        scored = "-" if score is None else figure(score)
        text = f"{frames:,} frames  score {scored}  {rate:,.0f} frames/s"
        self._bar.update(self._task, description=text, completed=done, total=done and 1)
        if line_is_due:
            self._last_line = time.monotonic()
            (self.say if self._bar.disable else log.info)(text)

    def end_bar(self, finished: bool) -> None:
        if not self._bar.disable:
            if finished:
                self._bar.update(self._task, completed=1, total=1)
            self._bar.stop()

    def close(self) -> None:
        self.end_bar(finished=False)
        for handler in self._handlers:
            log.removeHandler(handler)
        log.setLevel(self._level)
        self._file.close()
