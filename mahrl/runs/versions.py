"""`versions.json`: the software that a run used, from each frame on."""

import functools
import json
import logging
import platform
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from mahrl import registry
from mahrl.runs import code
from mahrl.runs.folder import RunFolder
from mahrl.system import files, plugins
from mahrl.system.own_code import LIBRARIES, Source, imports, top

log = logging.getLogger(__name__)

Versions = dict[str, str | None]


def present(tree: dict[str, Any]) -> Versions:
    """For a resolved config. "code" is a digest of the user's own, or None if it names none."""
    versions: Versions = {"python": platform.python_version(), "machine": platform.machine()}
    versions |= {name: metadata.version(name) for name in LIBRARIES}
    own = {top(name) for plugin in code.named_by(tree).values() for name in plugin.sources}
    others = set(map(top, _imported(tree))) - own - {*LIBRARIES, *sys.stdlib_module_names}
    for name in sorted(others):
        versions |= _distributions(name)
    return versions | {"code": code.digest(tree)}


def _imported(tree: dict[str, Any]) -> Iterator[str]:
    """The modules that define the config's env and parts, and those that these import."""
    for plugin in code.named_by(tree).values():
        for name, source in plugin.sources.items():
            yield from imports(name, source)
    for reference in plugins.references(tree):
        if reference == "atari":
            yield "ale_py"
        if reference.startswith("vmas:"):
            yield "vmas"
        for name in filter(None, (registry.place_of(reference), *_registered_in(reference))):
            if file := getattr(sys.modules.get(name), "__file__", None):
                yield name
                if file.endswith(".py") and Path(file).is_file():
                    yield from imports(name, Source(file, Path(file).read_bytes()))


def _registered_in(reference: str) -> Iterator[str | None]:
    """The modules in which Gymnasium's or PettingZoo's registry says that an env is defined."""
    family, wanted = reference.partition(":")[0], reference.rpartition(":")[2].lower()
    library = sys.modules.get(family) if family in registry.FAMILIES else None
    for table in ("registry", "parallel_registry", "aec_registry"):
        for name, spec in getattr(library, table, {}).items():
            if name.lower().replace("_v", "-v") != wanted.replace("_v", "-v"):
                continue
            if isinstance(point := spec.entry_point, str):
                yield point.partition(":")[0]
                continue
            # PettingZoo's factories are its own closures around the env's.
            cells = getattr(point, "__closure__", None) or ()
            for each in (point, *(cell.cell_contents for cell in cells)):
                yield getattr(each, "__module__", None)


def _distributions(package: str) -> Versions:
    with suppress(metadata.PackageNotFoundError):
        return {package: metadata.version(package)}
    file = getattr(sys.modules.get(package), "__file__", None)
    names = _providers(tuple(sys.path)).get(package, ()) if file else ()
    return {name: metadata.version(name) for name in names}


@functools.lru_cache(maxsize=1)
def _providers(search_path: tuple[str, ...]) -> Mapping[str, list[str]]:
    """It reads every installed package's list of files, so it is the last resort."""
    return metadata.packages_distributions()


def _history(run: RunFolder) -> list[dict[str, Any]]:
    with suppress(FileNotFoundError, ValueError, LookupError, TypeError):
        entries = json.loads(run.versions_file.read_bytes())
        return [{"frames": each["frames"], "versions": dict(each["versions"])} for each in entries]
    return []


def warn_of_changes(run: RunFolder, versions: Versions) -> bool:
    """Name the packages whose versions differ from those that the run used last, if any do."""
    history = _history(run)
    before = history[-1]["versions"] if history else {}
    changes = [
        f"{name} was {before[name]} and is now {version}"
        for name, version in versions.items()
        if name != "code" and before.get(name, version) != version
    ]
    if changes:
        log.warning("%s ran with other software: %s", run.path, "; ".join(changes))
    return bool(changes)


def record(run: RunFolder, versions: Versions, frames: int) -> None:
    """List the software in use from this frame on, if that has changed."""
    history = _history(run)
    if not history or history[-1]["versions"] != versions:
        files.write_json(run.versions_file, [*history, {"frames": frames, "versions": versions}])
