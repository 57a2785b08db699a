"""The errors that users are meant to read."""

import difflib
import traceback
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager

# What others' environments import, and the package that holds each.
_PACKAGES = {
    **{name: name for name in ("chess", "lbforaging", "minigrid", "mpe2", "mujoco", "pymunk")},
    **{name: name for name in ("rlcard", "rware", "shimmy", "supersuit", "vmas")},
    "ale_py": "ale-py",
    "Box2D": "box2d",
    "gymnasium_robotics": "gymnasium-robotics",
    "pygame": "pygame-ce",
}


class InputError(ValueError):
    """A config, argument or file that cannot be used. The command exits with status 2."""


class RunError(RuntimeError):
    """A run that could not go on. The command exits with status 1."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM stopped a run after a checkpoint. The command exits with status 130."""


class SettingError(ValueError):
    """A key whose value does not fit with the others. `key` is dotted, relative to its section."""

    def __init__(self, key: str, reason: str) -> None:
        super().__init__(key, reason)
        self.key, self.reason = key, reason


@contextmanager
def as_input_error() -> Iterator[None]:
    try:
        yield
    except SettingError as problem:
        raise InputError(f"{problem.key}: {problem.reason}") from None


def nearest(word: object, choices: Iterable[str]) -> str | None:
    """The choice that `word` is most likely a misspelling of."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(str(word).lower()[:100], by_lower_case, n=1)
    return by_lower_case[matches[0]] if matches else None


def suggest(word: object, choices: Iterable[str]) -> str:
    """The end of a message about an unknown `word`: its nearest spelling, or else the choices."""
    choices = list(choices)
    match = nearest(word, choices)
    return f"did you mean {match!r}?" if match else f"choose from {', '.join(choices[:40])}"


def refuse_unknown(name: str, known: Collection[str], key: str, reason: str) -> None:
    if name not in known:
        raise SettingError(key, f"{reason}; {suggest(name, known)}")


def with_traceback(error: BaseException) -> str:
    """An error in a user's code, and where it arose, less the frames of mahrl that led there."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    lines = "".join(traceback.format_list(frames))
    return f"{type(error).__name__}: {error}" + (f"\nTraceback:\n{lines.rstrip()}" if lines else "")


def missing_package(error: BaseException | None) -> str | None:
    """What to install, if the error or one that led to it is the lack of a known package."""
    while error:
        if isinstance(error, ModuleNotFoundError) and error.name in _PACKAGES:
            return f"needs a package: pip install {_PACKAGES[error.name]}"
        error = error.__cause__ or error.__context__
    return None
