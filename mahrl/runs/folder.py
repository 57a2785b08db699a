"""A run's folder: what lies where, and who may write to it."""

import itertools
import json
import logging
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from mahrl.core.arrays import State
from mahrl.errors import InputError
from mahrl.runs import format_1
from mahrl.system import files
from mahrl.system.files import Location

log = logging.getLogger(__name__)

STUDY_LISTING = "study.json"
GLANCE_SECONDS = 0.5  # longer than `is_being_written` holds the lock


class RunFolder:
    def __init__(self, path: Location) -> None:
        self.path = Path(path).expanduser()
        self.config_file = self.path / "config.yaml"
        self.summary_file = self.path / "summary.json"
        self.metrics_file = self.path / "metrics.jsonl"
        self.log_file = self.path / "log.txt"
        self.versions_file = self.path / "versions.json"
        self.code_file = self.path / "plugins.json"
        self.checkpoint_file = self.path / "checkpoint.safetensors"
        self.previous_checkpoint_file = self.path / "checkpoint.previous.safetensors"
        self.kept_team_file = self.path / "team.safetensors"
        self.teams_folder = self.path / "teams"
        self.renders_folder = self.path / "renders"
        self.last_team_file = self.teams_folder / "last.safetensors"

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @property
    def summary(self) -> dict[str, Any]:
        summary: dict[str, Any] = json.loads(self.summary_file.read_bytes())
        return summary

    @property
    def metrics(self) -> list[dict[str, float]]:
        """The rows of `metrics.jsonl`, less a last one that is still being written."""
        return [json.loads(line) for line in self.metrics_file.read_bytes().split(b"\n")[:-1]]

    @classmethod
    def existing(cls, path: Location) -> Self:
        run = cls(path)
        if not run.config_file.is_file():
            reason = "it has no config.yaml" if run.path.is_dir() else "there is no such folder"
            raise InputError(f"{run.path} is not a run's folder: {reason}")
        return run

    @classmethod
    def create(cls, path: Location | None, name: str) -> Self:
        """Make the folder; by default a new one under runs/, called after `name` and the time."""
        try:
            if path is not None:
                run = cls(path)
                run.path.mkdir(parents=True, exist_ok=True)
                return run
            stem = re.sub(r"[^\w.-]", "_", name)[:100] + time.strftime("_%Y%m%d_%H%M%S")
            Path("runs").mkdir(exist_ok=True)
            for attempt in itertools.count(1):
                run = cls(Path("runs", stem if attempt == 1 else f"{stem}_{attempt}"))
                with suppress(FileExistsError):
                    run.path.mkdir()
                    break
        except OSError as error:
            raise InputError(f"cannot make the folder {error.filename}: {error.strerror}") from None
        return run

    def refuse_if_taken(self) -> None:
        if (self.path / STUDY_LISTING).exists():
            raise InputError(f"{self.path} holds a study; choose another folder")
        ours = (
            *(path for path in vars(self).values() if path != self.path),
            *self.path.glob("plugins/*.py"),
        )
        if taken := next((path for path in ours if path.exists()), None):
            raise InputError(
                f"{self.path} already holds a run (it has {taken.name}). "
                "Continue that with `mahrl resume`, or choose another folder"
            )

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Be the folder's only writer. The system drops the lock if this process dies."""
        try:
            lock = FileLock(self.path / ".lock", timeout=GLANCE_SECONDS).acquire()
        except Timeout:
            raise InputError(f"{self.path} is in use by another run; let that end first") from None
        except OSError as error:
            raise InputError(f"cannot write to {self.path}: {error.strerror}") from None
        with lock:
            yield

    def is_being_written(self) -> bool:
        lock = self.path / ".lock"
        try:
            with FileLock(lock, blocking=False) if lock.exists() else nullcontext():
                return False
        except OSError as error:  # a folder that may only be read has no writer of ours
            return isinstance(error, Timeout)

    def write_checkpoint(self, state: State, keeps_previous: bool = False) -> None:
        backup = None if keeps_previous else self.previous_checkpoint_file
        files.write_state(self.checkpoint_file, "checkpoint", state, backup)

    def before_closing(self, latest: State) -> State:
        """The last checkpoint before the run's rounds were cut to fit its budget."""
        with suppress(InputError):  # the file before is gone or damaged
            if (before := _read_checkpoint(self.previous_checkpoint_file))["closing"] is None:
                return before
        return latest | {"closing": None}

    def read_checkpoint(self) -> State | None:
        """The latest sound checkpoint, or None if the run was killed before it wrote one."""
        damage = None
        for file in (self.checkpoint_file, self.previous_checkpoint_file):
            if file.exists():
                try:
                    state = _read_checkpoint(file)
                except files.DamagedFileError as error:
                    damage = damage or error
                    continue
                if damage:
                    log.warning("%s. Using the checkpoint before it", damage)
                return state
        if damage:
            raise damage
        if self.kept_team_file.exists():
            raise InputError(f"{self.checkpoint_file} is missing")
        return None

    def team_file(self, frames: int) -> Path:
        return self.teams_folder / f"{frames}.safetensors"

    def team_frames(self) -> list[int]:
        """The frames at which teams were stored."""
        stems = (file.stem for file in self.teams_folder.glob("*.safetensors"))
        return sorted(int(stem) for stem in stems if stem.isdecimal())


def _read_checkpoint(file: Path) -> State:
    return files.read_state(file, "checkpoint", format_1.checkpoint)


def refuse_inside_results(path: Location) -> None:
    """For the folder of a new run or study: it may not be one that an earlier one writes to."""
    place = Path(path).expanduser().resolve()
    for outer in place.parents:
        run, theirs = RunFolder(outer), []
        if run.config_file.is_file() and run.checkpoint_file.is_file():
            theirs = [*(each for each in vars(run).values() if each != outer), outer / "plugins"]
        with suppress(OSError, ValueError, LookupError, TypeError):  # it is no study
            cells = json.loads((outer / STUDY_LISTING).read_bytes())["cells"]
            theirs += [outer / cell["folder"] for cell in cells]
        if any(place.is_relative_to(each) or each.is_relative_to(place) for each in theirs):
            raise InputError(f"{path} is part of the results in {outer}; choose another folder")
