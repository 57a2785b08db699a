"""Makes `import` load the user's modules from frozen text, and drops other versions of them."""

import functools
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import decode_source, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType

import psutil

from mahrl.system.own_code import MAIN, Plugin, Source, find_spec, imports, is_frozen, own_file, top

FILE_PREFIX = "mahrl_plugin_"  # of the module names that plugin files are given


class _Loader(SourceFileLoader):
    SERVES_FROZEN_TEXT = True

    def __init__(self, name: str, source: Source, digest: str) -> None:
        super().__init__(name, source.path)
        self.source, self._digest = source, digest

    def get_source(self, fullname: str) -> str:
        return decode_source(self.source.text)

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.source.text, self._file(), "exec", dont_inherit=True)

    def _file(self) -> Path:
        """Tracebacks and numba's cache go by this file, so it must hold this very text."""
        file, text = Path(self.source.path), self.source.text
        imported = imports(self.name, self.source)
        if "mahrl.system.compiled" in imported or (
            b"cache" in text and "numba" in map(top, imported)
        ):
            # That cache misses edits to other files, so each version gets one of its own.
            copy = file.parent / "__pycache__" / f"mahrl_{self._digest}" / file.name
            with suppress(OSError):
                if not is_on_disk(Source(str(copy), text)):
                    copy.parent.parent.mkdir(exist_ok=True)
                    copy.parent.mkdir(exist_ok=True)
                    copy.write_bytes(text)
                return copy
        elif is_on_disk(self.source):
            return file
        copy = Path(tempfile.mkdtemp(dir=_scratch().name), file.name)
        copy.write_bytes(text)
        return copy


@functools.cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="mahrl_code_")


def is_on_disk(source: Source) -> bool:
    with suppress(OSError):
        return Path(source.path).read_bytes() == source.text
    return False


def spec_of(name: str, source: Source, digest: str) -> ModuleSpec:
    folders = [str(Path(source.path).parent)] if source.is_package else None
    loader = _Loader(name, source, digest)
    spec = spec_from_file_location(
        name, source.path, loader=loader, submodule_search_locations=folders
    )
    assert spec
    return spec


class _Finder:
    """While `on_miss` is None no command is running, and it serves only what the disk lacks."""

    SERVES_FROZEN_TEXT = True

    def __init__(self) -> None:
        self.sources: dict[str, Source] = {}
        self.digest = ""  # of the plugin that was served last
        self.on_miss: Callable[[str], None] | None = None  # may add the module to `sources`

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self.sources and self.on_miss:
            self.on_miss(name)
        if name in self.sources:
            is_wanted = self.on_miss or not find_spec(name, None)
            return spec_of(name, self.sources[name], self.digest) if is_wanted else None
        if any(each.startswith(f"{name}.") for each in self.sources) and not find_spec(name, None):
            return ModuleSpec(name, None, is_package=True)  # a folder with no __init__.py
        return None


FINDER = _Finder()
_replaced: set[str] = set()  # top-level names that this process has dropped


def serve(plugin: Plugin) -> None:
    """From now on, importing one of its modules gives this version."""
    if FINDER not in sys.meta_path:
        sys.meta_path.insert(0, FINDER)
    named = {name: source for name, source in plugin.sources.items() if name != MAIN}
    FINDER.sources |= named
    FINDER.digest = plugin.digest
    # Plugin files' modules stay: their names tell versions apart, and their classes may be in use.
    while stale := [name for name, source in named.items() if _is_other_version(name, source)]:
        drop(stale, keep_files=True)


def _is_other_version(name: str, source: Source) -> bool:
    spec = getattr(sys.modules.get(name), "__spec__", None)
    if spec and is_frozen(spec.loader):
        return bool(spec.loader.source != source)
    if not (file := own_file(spec)):
        return bool(spec and not spec.origin)  # a folder with no __init__.py had its name
    # The user imported it, and what they got is known only if the file is older than the process.
    is_old = Path(file).stat().st_ctime < psutil.Process().create_time()
    uses_replaced = _replaced & set(map(top, imports(name, source)))
    return not (is_old and is_on_disk(Source(file, source.text)) and not uses_replaced)


def _loaded() -> dict[str, Source]:
    specs = ((name, vars(each).get("__spec__")) for name, each in _modules())
    return {name: spec.loader.source for name, spec in specs if spec and is_frozen(spec.loader)}


def _modules() -> list[tuple[str, ModuleType]]:
    """Less lazy ones, which load when they are looked at."""
    return [(name, each) for name, each in sys.modules.copy().items() if type(each) is ModuleType]


def drop(names: Iterable[str], keep_files: bool = False) -> None:
    """Forget these modules' whole packages, and the frozen modules that import them."""
    tops, loaded = set(map(top, names)), _loaded()
    while importers := {
        top(name)
        for name, source in loaded.items()
        if top(name) not in tops
        and not (keep_files and name.startswith(FILE_PREFIX))
        and tops & set(map(top, imports(name, source)))
    }:
        tops |= importers
    _replaced.update(tops)
    for name in [name for name in sys.modules.copy() if top(name) in tops]:
        del sys.modules[name]


def drop_edited() -> None:
    """Forget the frozen modules that are not as their files are now."""
    if FINDER in sys.meta_path:
        drop(name for name, source in _loaded().items() if not is_on_disk(source))
