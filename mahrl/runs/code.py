"""The code that a run names: its copies in the folder, and whether this user may run it."""

import hashlib
import hmac
import json
import logging
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mahrl import registry
from mahrl.config import yaml_text
from mahrl.config.schema import MAY_CHANGE_ON_RESUME
from mahrl.config.sources import Layer, read_layers
from mahrl.errors import InputError
from mahrl.runs import format_1
from mahrl.runs.folder import RunFolder
from mahrl.system import files, plugins
from mahrl.system.own_code import MAIN, Source

log = logging.getLogger(__name__)


def portable(tree: dict[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """The config with each plugin file named by its copy in a run's folder; each copy's origin."""
    copies: dict[str, str] = {}

    def copy_of(origin: str) -> str:
        name = Path(origin).name
        clashes = sum(Path(other).name == name for other in copies)
        return copies.setdefault(
            origin, f"plugins/{clashes + 1}/{name}" if clashes else f"plugins/{name}"
        )

    return plugins.relocated(tree, copy_of), {copy: origin for origin, copy in copies.items()}


def foreign_ids(tree: Any) -> list[str]:
    """The ids in a piece of resolved config that are not mahrl's own."""
    if not isinstance(tree, dict):
        return []
    ours = {name for names in registry.CATALOGUE.values() for name in names}
    given = (tree.get(key) for key in ("id", *registry.CATALOGUE))  # a part may be its id alone
    found = [name for name in given if isinstance(name, str) and name not in ours]
    return found + [name for value in tree.values() for name in foreign_ids(value)]


def _names_a_function(tree: Any) -> bool:
    return isinstance(tree, dict) and (
        isinstance(tree.get("rewards"), str) or any(map(_names_a_function, tree.values()))
    )


def named_by(tree: dict[str, Any]) -> plugins.Code:
    """The present version of the code that a piece of resolved config names."""
    places = filter(None, map(registry.place_of, plugins.references(tree)))
    with plugins.one_version():
        return {
            place: plugins.plugin_at(place)
            for place in places
            if place in plugins.in_use() or (plugins.is_file(place) and Path(place).is_file())
        }


def _copies(tree: dict[str, Any]) -> tuple[dict[str, Source], dict[str, dict[str, str]]]:
    """What goes under each path in a run's folder; and each plugin's modules' paths, by name."""
    places = {origin: copy for copy, origin in portable(tree)[1].items()}
    copies: dict[str, Source] = {}
    modules: dict[str, dict[str, str]] = {}
    for place, plugin in named_by(tree).items():
        for name, source in sorted(plugin.sources.items()):
            if name == MAIN:
                copies[places[place]] = source
                continue
            file = name.replace(".", "/") + ("/__init__.py" if source.is_package else ".py")
            copy, number = f"plugins/modules/{file}", 1
            while copies.setdefault(copy, source) != source:  # another plugin has a namesake
                number += 1
                copy = f"plugins/modules/{number}/{file}"
            modules.setdefault(places.get(place, place), {})[name] = copy
    return copies, modules


def hashes(tree: dict[str, Any]) -> dict[str, str]:
    """Of the user's files that a config names or imports, by their paths in a run's folder."""
    return {copy: source.sha256 for copy, source in _copies(tree)[0].items()}


def stored_hashes(run: RunFolder) -> dict[str, str]:
    return {copy: known["sha256"] for copy, known in _read_record(run)["files"].items()}


def digest(tree: dict[str, Any]) -> str | None:
    """One hash of all the user's code that a config names, if it names any."""
    each = sorted(hashes(tree).items())
    return hashlib.sha256(repr(each).encode()).hexdigest() if each else None


def write_config(run: RunFolder, tree: dict[str, Any], mine: bool) -> str:
    """Write the config and the user's code, signed if the run is `mine`. Returns its text."""
    stored, (copies, modules) = portable(tree)[0], _copies(tree)
    before = _read_record(run)
    record: dict[str, Any] = {"files": {}, "modules": modules}
    for copy, source in copies.items():
        file, origin = run.path / copy, source.path
        file.parent.mkdir(parents=True, exist_ok=True)
        old = Source(origin, file.read_bytes()) if file.exists() else source
        backup = file.with_name(f"{file.name}.{old.sha256[:8]}") if old != source else None
        with files.replacing(file, backup) as partial:
            partial.write_bytes(source.text)
        if copy in before["files"] and Path(origin) == file.resolve():
            origin = before["files"][copy]["origin"]
        record["files"][copy] = {"origin": origin, "sha256": source.sha256}
    text = yaml_text.dump(stored)
    if foreign_ids(stored) or copies or _names_a_function(stored) or stored["ray_address"]:
        signature = (
            _sign(yaml_text.parse(text, "config"), record, create=True)
            if mine
            else before["signature"]
        )
        files.write_json(run.code_file, record | {"signature": signature})
    files.write_text(run.config_file, text)
    return text


def is_mine(run: RunFolder) -> bool:
    record = _read_record(run)
    expected = _sign(yaml_text.read(run.config_file), record, create=False)
    return expected is not None and hmac.compare_digest(
        expected.encode(), str(record["signature"]).encode()
    )


@contextmanager
def guard(run: RunFolder, trust: bool) -> Iterator[None]:
    """Inside, no code that the run names is imported, unless this user made it or trusts it."""
    allowed = trust or (run.code_file.exists() and is_mine(run))
    reason = None if allowed else f"{run.path} is not a run as this user made it"
    with plugins.one_version(), plugins.refusing(reason):
        yield


def stored_layers(run: RunFolder, *, resuming: bool, accept_changes: bool) -> list[Layer]:
    """The run's config, whose code is from now on the run's own version. Call it under `guard`."""
    chosen = {}
    for place, stored in _stored_plugins(run).items():
        sources = {name: each.choose(resuming, accept_changes) for name, each in stored.items()}
        are_originals = all(each.original == sources[name] for name, each in stored.items())
        if MAIN in stored and are_originals:
            chosen[place] = stored[MAIN].origin
        _adopt(run, chosen.get(place, place), stored, sources)
    layers = read_layers(run.config_file)
    return format_1.stored_layers([each.relocated(lambda p: chosen.get(p, p)) for each in layers])


def use_copies(run: RunFolder) -> None:
    """Have a new run from this one's config take this one's copies of the code. Under `guard`."""
    for place, stored in _stored_plugins(run).items():
        sources = {
            name: each.original if each.original and each.original.text == copy.text else copy
            for name, each in stored.items()
            if (copy := each.copy)
        }
        _adopt(run, place, stored, sources)


@dataclass(frozen=True)
class _StoredFile:
    origin: str
    sha256: str  # as the run used it
    original: Source | None  # as they are now, or None if gone
    copy: Source | None

    def choose(self, resuming: bool, accept_changes: bool) -> Source:
        both = [each for each in (self.original, self.copy) if each]
        same = [each for each in both if each.sha256 == self.sha256]
        changed = [each for each in both if each not in same]
        if changed and (resuming or not same) and not accept_changes:
            raise InputError(
                f"{changed[0].path} has changed since the run used it. Restore it, or pass "
                "--accept-changes to go on with it as it is now"
            )
        if not both:
            raise InputError(f"there is no file {self.origin}, and the run's copy of it is gone")
        # Under the original's path, it still finds the data that lies beside that.
        return Source(self.origin, (changed if changed and accept_changes else same)[0].text)


def _stored_plugins(run: RunFolder) -> dict[str, dict[str, _StoredFile]]:
    """By place, as the run's config gives it, and then by module name."""
    if plugins.is_refusing():  # an untrusted copy must not stand in for a module of this user's
        return {}
    record = _read_record(run)
    of_modules = {copy for each in record["modules"].values() for copy in each.values()}
    copies = {copy: {MAIN: copy} for copy in record["files"] if copy not in of_modules}
    for place, modules in record["modules"].items():
        copies[place] = copies.get(place, {}) | modules

    def absolute(copy: str) -> str:
        return str((run.path / copy).resolve())

    def stored(copy: str) -> _StoredFile:
        origin, sha256 = record["files"][copy]["origin"], record["files"][copy]["sha256"]
        file = Path(absolute(copy))
        kept = Source(str(file), file.read_bytes()) if file.is_file() else None
        try:
            return _StoredFile(origin, sha256, Source(origin, plugins.read(origin)), kept)
        except OSError:
            return _StoredFile(origin, sha256, None, kept)

    return {
        absolute(place) if MAIN in named else place: {n: stored(c) for n, c in named.items()}
        for place, named in copies.items()
    }


def _adopt(
    run: RunFolder, place: str, stored: dict[str, _StoredFile], sources: dict[str, Source]
) -> None:
    """Make `sources` the code at `place`, and say which version that is wherever there are two."""
    is_new = place not in plugins.in_use()
    folder = str(Path(stored[MAIN].origin).parent) if MAIN in stored else None
    used = plugins.plugin_at(place, sources, folder).sources
    for name, source in sources.items():
        file = stored[name]
        if name in used and used[name].text != source.text:
            log.warning(
                "%s used another version of %s than the one that is loaded, which stays in use",
                *(run.path, file.origin),
            )
        elif is_new and source.sha256 != file.sha256:
            log.warning("using %s as it is now, not as %s used it", file.origin, run.path)
        elif is_new and (file.original is None or file.original.text != source.text):
            fate = "has changed since" if file.original else "is gone"
            log.warning("using the run's copy of %s, which %s", file.origin, fate)


def edited_file(run: RunFolder, tree: dict[str, Any]) -> str | None:
    """A file of the user's that a config names or imports, and that is not as the run used it."""
    known = stored_hashes(run)
    # A run may lack a module: it was stored in format 1, or never came to import that one.
    copies = _copies(tree)[0].items()
    return next((it.path for copy, it in copies if known.get(copy, it.sha256) != it.sha256), None)


def _read_record(run: RunFolder) -> dict[str, Any]:
    if not run.code_file.exists():
        return {"files": {}, "modules": {}, "signature": None}
    try:
        record = json.loads(run.code_file.read_bytes())
        known = {
            k: {"origin": str(v["origin"]), "sha256": v["sha256"]}
            for k, v in record["files"].items()
        }
        modules = record.get("modules", {})
        if any(copy not in known for each in modules.values() for copy in each.values()):
            raise LookupError
        return {"files": known, "modules": modules, "signature": record["signature"]}
    except ValueError, LookupError, TypeError, AttributeError:
        raise InputError(f"{run.code_file} is damaged") from None


def _sign(config: Any, record: dict[str, Any], create: bool) -> str | None:
    """A mark that only this user's key can make, over all that decides what code runs and how."""
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config").expanduser() / "mahrl"
    key_file = folder / "key"
    try:
        if create and not key_file.exists():
            _make_key(key_file)
        key = key_file.read_bytes()
    except OSError as error:
        if create:
            log.warning(
                "cannot keep a key in %s (%s), so this run will need --trust", folder, error
            )
        return None
    if isinstance(config, dict):
        config = {
            name: value
            for name, value in config.items()
            if name == "ray_address" or name not in MAY_CHANGE_ON_RESUME
        }
    signed = (config, record["files"], *([record["modules"]] if record["modules"] else []))
    return hmac.new(key, repr(signed).encode(), "sha256").hexdigest()


def _make_key(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent) as draft:  # readable by this user alone
        draft.write(secrets.token_bytes(32))
        draft.flush()
        with suppress(FileExistsError):  # of runs that start together, the first one's key holds
            os.link(draft.name, path)
