"""The one place where code that a config names is imported."""

import hashlib
import importlib
import re
import sys
import types
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from mahrl.errors import InputError, suggest, with_traceback

_FILE = re.compile(r"(.+\.py):([\w.]+)")
# A part's key may hold its id alone.
_CODE_KEYS = ("id", "rewards", "selector", "network", "variation", "formation", "credit")

# Each file as it was loaded. Workers get these, so an edit during a run cannot reach them.
sources: dict[str, bytes] = {}
# For a run's copy of a file, the folder that the original imported its neighbours from.
homes: dict[str, str] = {}

_refusal: ContextVar[str | None] = ContextVar("refusal", default=None)
_frozen = False
_folders: list[str] = []  # of the plugin files, the latest first
_appended: set[str] = set()  # those that were not on sys.path already


def relocated(value: Any, move: Callable[[str], str], key: str = "") -> Any:
    """A piece of config, which lies under `key`, with `move` applied to each plugin file's path."""
    if isinstance(value, Mapping):
        return {name: relocated(inner, move, str(name)) for name, inner in value.items()}
    if _is_code_key(key) and isinstance(value, str) and (match := _FILE.fullmatch(value)):
        return f"{move(match[1])}:{match[2]}"
    return value


def _is_code_key(key: str) -> bool:
    return key.lower().rpartition(".")[2] in _CODE_KEYS


@contextmanager
def refusing(reason: str | None) -> Iterator[None]:
    """With a `reason`, any attempt to import named code raises InputError."""
    token = _refusal.set(reason)
    try:
        yield
    finally:
        _refusal.reset(token)


def permit(what: str) -> None:
    if reason := _refusal.get():
        raise InputError(f"{reason}, and it names {what}. If you trust it, pass --trust")


def load(reference: str) -> Any:
    """The object that `my_file.py:name` or `my.module:name` names."""
    place, _, name = reference.rpartition(":")
    if not (place and name):
        raise InputError(f"{reference!r} should be my_file.py:name or my.module:name")
    found: Any = _import_file(place) if place.endswith(".py") else import_module(place)
    for part in name.split("."):
        if not hasattr(found, part):
            public = [each for each in dir(found) if not each.startswith("_")]
            raise InputError(f"{place} has no {part!r}; {suggest(part, public)}")
        found = getattr(found, part)
    return found


def import_module(name: str) -> types.ModuleType:
    with importing(name):
        if "" not in sys.path:
            sys.path.append("")  # the command, unlike a script, does not look in the working folder
        return importlib.import_module(name)


def _import_file(path: str) -> types.ModuleType:
    with importing(path):
        if not (_frozen and path in sources):
            sources[path] = Path(path).read_bytes()
        # Named by content, so that an edited file is never taken for the one loaded before.
        name = "mahrl_plugin_" + hashlib.sha256(path.encode() + sources[path]).hexdigest()[:16]
        folder = homes.get(path) or str(Path(path).parent)
        _favour(folder)
        if name not in sys.modules:
            module = sys.modules[name] = types.ModuleType(name)
            module.__file__ = path
            sys.path.insert(0, folder)
            try:
                exec(compile(sources[path], path, "exec"), vars(module))
            except BaseException:
                del sys.modules[name]
                raise
            finally:
                sys.path.remove(folder)
        return sys.modules[name]


def _favour(folder: str) -> None:
    """Make the modules beside a plugin win over namesakes beside the plugins loaded before it."""
    if _folders[:1] == [folder]:
        return
    others = [each for each in _folders if each != folder]
    for name, module in list(sys.modules.items()) if others else ():
        top, file = name.partition(".")[0], str(vars(module).get("__file__") if module else "")
        if file.startswith(tuple(str(Path(each, top)) for each in others)) and PathFinder.find_spec(
            top, [folder]
        ):
            del sys.modules[name]
    _folders[:] = [folder, *others]
    _appended.update({folder} - set(sys.path))
    sys.path[:] = [each for each in sys.path if each not in _appended] + [
        each for each in _folders if each in _appended
    ]


@contextmanager
def importing(what: str) -> Iterator[None]:
    """Guards and explains the import of `what`."""
    permit(f"code to run: {what}")
    try:
        yield
    except (Exception, SystemExit) as error:
        if isinstance(error, FileNotFoundError) and error.filename == what:
            raise InputError(f"there is no file {what}") from None
        if isinstance(error, ModuleNotFoundError) and f"{what}.".startswith(f"{error.name}."):
            raise InputError(f"there is no module {what}") from None
        raise InputError(f"importing {what} raised {with_traceback(error)}") from None


def freeze(files: dict[str, bytes]) -> None:
    """In a worker: load the main process's files, and never look at the disk for them again."""
    global _frozen
    _frozen = True
    sources.update(files)
    for path in files:
        _import_file(path)
