"""Finds the user's own modules, by reading a plugin's imports without running it."""

import ast
import functools
import hashlib
import pkgutil
import re
import sys
import sysconfig
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import NamedTuple

MAIN = ""  # a plugin file's place among its modules, since it has no module name

# Even in an editable install these are libraries: a process can hold only one version of each.
LIBRARIES = ("mahrl", "deap", "gymnasium", "numba", "numpy", "pettingzoo", "tensorboardX", "torch")

_ENTRY_POINT = re.compile(r"([^\W\d][\w.]*):[^\W\d][\w./-]*")
_NEVER_RUN = ("__name__ == '__main__'", "TYPE_CHECKING", "typing.TYPE_CHECKING")


class Source(NamedTuple):
    path: str  # where the user keeps it
    text: bytes

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.text).hexdigest()

    @property
    def is_package(self) -> bool:
        return Path(self.path).name == "__init__.py"


@dataclass
class Plugin:
    """One version of a file or module that a config names, with the own modules that it imports."""

    sources: dict[str, Source]  # by module name
    folder: str | None  # a file's, in which its imports are looked for first
    is_dynamic: bool = False  # whether it imports modules that its text does not name
    digest: str = ""  # of its sources as they were first gathered

    def gather(
        self, name: str, read: Callable[[str], bytes], known: Mapping[str, Source] = {}
    ) -> None:
        """Add a module, if it is the user's own, and all that it imports. `known` ones stand."""
        waiting, seen = [name], set(self.sources)
        while waiting:
            if (name := waiting.pop()) in seen:
                continue
            seen.add(name)
            if name.endswith(".*"):
                waiting += self._modules_in(name.removesuffix(".*"))
                continue
            if "." in name:
                waiting.append(name.rpartition(".")[0])
            if name in known:
                self.sources[name] = known[name]
            elif path := own_file(find_spec(name, self.folder)):
                self.sources[name] = Source(path, read(path))
            else:
                continue
            waiting += imports(name, self.sources[name])

    def _modules_in(self, package: str) -> list[str]:
        spec = find_spec(package, self.folder)
        folders = (spec and spec.submodule_search_locations) or []
        return [f"{package}.{each.name}" for each in pkgutil.iter_modules(folders)]


def top(name: str) -> str:
    return name.partition(".")[0]


@functools.lru_cache(maxsize=1024)
def imports(name: str, source: Source) -> tuple[str, ...]:
    """The modules that a text may import. `package.*` stands for any in that package."""
    try:
        with warnings.catch_warnings(action="ignore"):  # importing it reports these, and errors
            tree = ast.parse(source.text)
    except SyntaxError, ValueError:
        return ()
    package = name if source.is_package else name.rpartition(".")[0]
    return tuple(dict.fromkeys(filter(top, _named_in(tree, package))))


def _named_in(tree: ast.AST, package: str) -> Iterator[str]:
    nodes = [tree]
    while nodes:
        match node := nodes.pop():
            case ast.If() if ast.unparse(node.test) in _NEVER_RUN:
                nodes += node.orelse
                continue
            case ast.Import():
                yield from (each.name for each in node.names)
            case ast.ImportFrom():
                module = _absolute("." * node.level + (node.module or ""), package)
                yield from (module, *(f"{module}.{each.name}" for each in node.names))
            case ast.Constant(value=str(text)) if match := _ENTRY_POINT.fullmatch(text):
                yield match[1]
            case ast.Call(
                func=ast.Name(id=called) | ast.Attribute(attr=called), args=[first, *_]
            ) if called in ("import_module", "__import__"):
                yield from _computed(first, package)
        nodes += ast.iter_child_nodes(node)


def _computed(argument: ast.expr, package: str) -> Iterator[str]:
    """What is known of a name such as `f"levels.{name}"`."""
    match argument:
        case ast.Constant(value=str(name)):
            yield _absolute(name, package)
        case (
            ast.JoinedStr(values=[ast.Constant(value=str(start)), *_])
            | ast.BinOp(left=ast.Constant(value=str(start)))
        ):
            yield _absolute(start + "*", package).rpartition(".")[0] + ".*"


def _absolute(name: str, package: str) -> str:
    rest = name.lstrip(".")
    if rest == name:
        return name
    return ".".join(filter(None, [package.rsplit(".", len(name) - len(rest) - 1)[0], rest]))


def find_spec(name: str, folder: str | None) -> ModuleSpec | None:
    """Where an import would find a module on disk, trying `folder` first. Nothing is imported."""
    parent, _, last = name.rpartition(".")
    if top(name) in (*LIBRARIES, "__main__") or top(name) in sys.stdlib_module_names:
        return None
    if parent:
        package = find_spec(parent, folder)
        folders = list((package and package.submodule_search_locations) or ())
        spec = PathFinder.find_spec(last, folders)
        if spec:  # a namespace's own list would look for its parent in sys.modules
            spec.name, places = name, spec.submodule_search_locations
            spec.submodule_search_locations = places and list(places)
        return spec
    loaded: ModuleSpec | None = getattr(sys.modules.get(name), "__spec__", None)
    if loaded and loaded.origin and not own_file(loaded) and not is_frozen(loaded.loader):
        return loaded
    beside = PathFinder.find_spec(name, [folder]) if folder else None
    if beside and beside.origin:
        return beside
    if loaded and own_file(loaded) and not is_frozen(loaded.loader):
        return loaded
    finders = (each for each in sys.meta_path if hasattr(each, "find_spec") and not is_frozen(each))
    elsewhere = next(filter(None, (each.find_spec(name, None) for each in finders)), None)
    if beside and not (elsewhere and elsewhere.origin):
        places = [str(Path(str(folder), name))]
        places += (elsewhere and elsewhere.submodule_search_locations) or ()
        beside.submodule_search_locations = places
        return beside
    return elsewhere


def is_frozen(finder_or_loader: object) -> bool:
    return hasattr(finder_or_loader, "SERVES_FROZEN_TEXT")


def own_file(spec: ModuleSpec | None) -> str | None:
    """A module's file, if it is Python that no installer put there. Editable installs are own."""
    if not (spec and spec.origin and spec.origin.endswith(".py")):
        return None
    file = Path(spec.origin).absolute()
    if {"site-packages", "dist-packages"} & set(file.parts) or not file.is_file():
        return None
    depth = spec.name.count(".") + (file.name == "__init__.py")
    root = file.parents[min(depth, len(file.parents) - 1)]
    if root == Path(sysconfig.get_path("stdlib")):
        return None
    return None if file.relative_to(root).as_posix() in _installed_in(root) else str(file)


@functools.cache
def _installed_in(folder: Path) -> frozenset[str]:
    """The files that `pip install --target` and the like have recorded in a folder."""
    records = (
        each.read_text("RECORD") or "" for each in metadata.distributions(path=[str(folder)])
    )
    return frozenset(line.partition(",")[0] for text in records for line in text.splitlines())
