"""The one place where code that a config names is imported."""

import hashlib
import importlib
import inspect
import re
import sys
import traceback
import types
import warnings
from annotationlib import Format
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any

from mahrl.errors import InputError, missing_package, suggest, with_traceback
from mahrl.system import import_hook
from mahrl.system.import_hook import FINDER
from mahrl.system.own_code import MAIN, Plugin, Source, top

_FILE = re.compile(r"(.+\.py):([\w.]+)")
# A part's key may hold its id alone.
_CODE_KEYS = (
    *("id", "rewards", "wrappers"),
    *("selector", "network", "variation", "formation", "credit"),
)
_REGISTRIES = ("gymnasium", "pettingzoo")  # they import an env's entry point

# By place: the path or module name that comes before the colon in `my_file.py:name`.
Code = dict[str, Plugin]


@dataclass
class _Version:
    """The user's code as the present command first read it."""

    code: Code = field(default_factory=dict)
    texts: dict[str, bytes] = field(default_factory=dict)  # by path
    holders: int = 0


_version = _Version()
_refusal: ContextVar[str | None] = ContextVar("refusal", default=None)
_folders: list[str] = []  # of the plugin files, the latest first
_appended: set[str] = set()  # those that were not on sys.path already


@contextmanager
def one_version(code: Code | None = None) -> Iterator[None]:
    """Inside, each of the user's files is read once, so no edit can reach what is running.

    `code` is what another process has read. Nested uses share the outermost one's version.
    """
    _hold(code or {})
    try:
        yield
    finally:
        _version.holders -= 1
        if not _version.holders:
            _release()


def _hold(code: Code) -> None:
    if not _version.holders:
        import_hook.drop_edited()
        FINDER.sources.clear()
    _version.holders += 1
    _version.code |= code
    for plugin in code.values():
        _version.texts |= dict(plugin.sources.values())


def _release() -> None:
    FINDER.on_miss = None
    if _version.code:
        import_hook.drop_edited()
    for plugin in _version.code.values():
        if plugin.is_dynamic:  # only running it again shows what it imports
            import_hook.drop(name or _module_name(plugin) for name in plugin.sources)
    _version.code, _version.texts = {}, {}


def loaded_files(code: Code) -> list[str]:
    return [place for place, plugin in code.items() if _module_name(plugin) in sys.modules]


def freeze(code: Code, files: list[str]) -> None:
    """In a worker: take the main process's code for good, and load the `files` that it loaded."""
    _hold(code)
    for place in code:
        (_import_file if place in files else _serve)(place)


def read(path: str) -> bytes:
    """A file's text, as it was when this version first read it."""
    if path not in _version.texts:
        _version.texts[path] = Path(path).read_bytes()
    return _version.texts[path]


def in_use() -> Code:
    return dict(_version.code)


def plugin_at(
    place: str, known: Mapping[str, Source] | None = None, folder: str | None = None
) -> Plugin:
    """This version's code for a place. If it has none yet, `known` sources stand in for files."""
    if place not in _version.code:
        importlib.invalidate_caches()
        known = dict(known or {})
        if is_file(place):
            known[MAIN] = known.get(MAIN) or Source(place, read(place))
            plugin = Plugin({}, folder or str(Path(known[MAIN].path).parent))
        else:
            plugin = Plugin({}, None)
        plugin.gather(MAIN if is_file(place) else place, read, known)
        for name in known.keys() - plugin.sources.keys():
            plugin.gather(name, read, known)
            plugin.is_dynamic = True
        each = sorted((name, it.path, it.sha256) for name, it in plugin.sources.items())
        plugin.digest = hashlib.sha256(repr(each).encode()).hexdigest()[:16]
        _version.code[place] = plugin
    return _version.code[place]


def is_file(place: str) -> bool:
    return place.endswith(".py")


def references(value: Any, key: str = "") -> Iterator[str]:
    """The texts in a piece of config that may name code."""
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield from references(inner, str(name))
    elif _is_code_list(value, key):
        for each in value:
            yield from references(each, key)
    elif _is_code_key(key) and isinstance(value, str):
        yield value


def relocated(value: Any, move: Callable[[str], str], key: str = "") -> Any:
    """A piece of config, which lies under `key`, with `move` applied to each plugin file's path."""
    if isinstance(value, Mapping):
        return {name: relocated(inner, move, str(name)) for name, inner in value.items()}
    if _is_code_list(value, key):
        return [relocated(each, move, key) for each in value]
    if _is_code_key(key) and isinstance(value, str) and (match := _FILE.fullmatch(value)):
        return f"{move(match[1])}:{match[2]}"
    return value


def _is_code_list(value: Any, key: str) -> bool:
    return isinstance(value, list | tuple) and key.lower().rpartition(".")[2] == "wrappers"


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


def is_refusing() -> bool:
    return _refusal.get() is not None


def permit(what: str) -> None:
    if reason := _refusal.get():
        raise InputError(f"{reason}, and it names {what}. If you trust it, pass --trust")


def load(reference: str) -> Any:
    """The object that `my_file.py:name` or `my.module:name` names."""
    place, _, name = reference.rpartition(":")
    if not (place and name):
        raise InputError(f"{reference!r} should be my_file.py:name or my.module:name")
    found: Any = _import_file(place) if is_file(place) else import_module(place)
    for part in name.split("."):
        if not hasattr(found, part):
            public = [each for each in dir(found) if not each.startswith("_")]
            raise InputError(f"{place} has no {part!r}; {suggest(part, public)}")
        found = getattr(found, part)
    return found


def import_module(name: str) -> types.ModuleType:
    with importing(name), one_version():
        if "" not in sys.path:  # the command, unlike a script, does not look in the working folder
            sys.path.append("")
            sys.path.sort(key=lambda folder: folder in _appended)  # plugins' folders stay last
        _serve(name)
        with nullcontext() if name in sys.modules else _registering_again():
            return importlib.import_module(name)


def _import_file(path: str) -> types.ModuleType:
    with importing(path), one_version():
        plugin = _serve(path)
        if (name := _module_name(plugin)) not in sys.modules:
            spec = import_hook.spec_of(name, plugin.sources[MAIN], plugin.digest)
            folder = str(plugin.folder)
            assert spec.loader
            module = sys.modules[name] = module_from_spec(spec)
            sys.path.insert(0, folder)
            try:
                with _registering_again():
                    spec.loader.exec_module(module)
            except BaseException:
                del sys.modules[name]
                raise
            finally:
                sys.path.remove(folder)
        return sys.modules[name]


def _module_name(plugin: Plugin) -> str:
    """A file's is by content, so that an edited one is never taken for the one loaded before."""
    return import_hook.FILE_PREFIX + plugin.digest


def _serve(place: str) -> Plugin:
    """Have imports give this plugin's modules, and add to it any other own module they ask for."""
    plugin = plugin_at(place)

    def add(name: str) -> None:
        # A debugger, for one, also imports modules that no installer put in place.
        askers = {_module_name(plugin), *_REGISTRIES, *map(top, (place, *plugin.sources))}
        frames = traceback.walk_stack(inspect.currentframe())
        if not any(top(str(frame.f_globals.get("__name__"))) in askers for frame, _ in frames):
            return
        count = len(plugin.sources)
        plugin.gather(name, read)
        if len(plugin.sources) > count:
            plugin.is_dynamic = True
            FINDER.sources = plugin.sources | FINDER.sources

    if plugin.folder:
        _favour(plugin.folder)
    import_hook.serve(plugin)
    FINDER.on_miss = add
    return plugin


@contextmanager
def _registering_again() -> Iterator[None]:
    """A new version of a module registers its envs over the old one's, as it should."""
    overriding = r".*Overriding environment"
    warnings.filterwarnings("ignore", overriding)
    added = warnings.filters[0]
    try:
        yield
    finally:  # `catch_warnings` would also undo the filters that the module itself sets
        warnings.filters[:] = [each for each in warnings.filters if each != added]  # type: ignore[index]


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
        if needs := missing_package(error):
            raise InputError(f"{what} {needs}") from None
        if isinstance(error, ModuleNotFoundError) and f"{what}.".startswith(f"{error.name}."):
            raise InputError(f"there is no module {what}") from None
        raise InputError(f"importing {what} raised {with_traceback(error)}") from None


def parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """Its annotations may name what is imported only for type checkers."""
    return dict(inspect.signature(function, annotation_format=Format.FORWARDREF).parameters)
