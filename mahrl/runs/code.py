"""The code that a run names: its copies in the folder, and whether this user may run it."""

import hashlib
import hmac
import json
import logging
import os
import secrets
import tempfile
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from mahrl import files, plugins, registry
from mahrl.config import yaml_text
from mahrl.config.schema import MAY_CHANGE_ON_RESUME
from mahrl.config.sources import Layer, read_layers
from mahrl.errors import InputError
from mahrl.runs.folder import Run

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


def write_config(run: Run, tree: dict[str, Any], mine: bool) -> str:
    """Write the config and its plugin files, signed if the run is `mine`. Returns its text."""
    stored, origins = portable(tree)
    before, record = _read_record(run), {}
    earlier = before["files"]
    for copy, origin in origins.items():
        source = plugins.sources[origin] if origin in plugins.sources else Path(origin).read_bytes()
        (run.path / copy).parent.mkdir(parents=True, exist_ok=True)
        file = run.path / copy
        changed = file.exists() and file.read_bytes() != source
        backup = file.with_name(f"{file.name}.{_sha256(file)[:8]}") if changed else None
        with files.replacing(file, backup) as partial:
            partial.write_bytes(source)
        if copy in earlier and Path(origin) == (run.path / copy).resolve():
            origin = earlier[copy]["origin"]
        record[copy] = {"origin": origin, "sha256": hashlib.sha256(source).hexdigest()}
    text = yaml_text.dump(stored)
    if foreign_ids(stored) or origins or _names_a_function(stored) or stored["ray_address"]:
        signature = (
            _sign(yaml_text.parse(text, "config"), record, create=True)
            if mine
            else before["signature"]
        )
        files.write_json(run.code_file, {"files": record, "signature": signature})
    files.write_text(run.config_file, text)
    return text


def is_mine(run: Run) -> bool:
    record = _read_record(run)
    expected = _sign(yaml_text.read(run.config_file), record["files"], create=False)
    return expected is not None and hmac.compare_digest(
        expected.encode(), str(record["signature"]).encode()
    )


def guard(run: Run, trust: bool) -> AbstractContextManager[None]:
    """Inside, no code that the run names is imported, unless this user made it or trusts it."""
    allowed = trust or (run.code_file.exists() and is_mine(run))
    return plugins.refusing(None if allowed else f"{run.path} is not a run as this user made it")


def stored_layers(run: Run, *, resuming: bool, accept_changes: bool) -> list[Layer]:
    """The run's config. A plugin's original stands in for its copy, to find the files beside it."""
    chosen = {}
    find_homes(run)
    for copy, known in _read_record(run)["files"].items():
        both = [
            file for file in (Path(known["origin"]), (run.path / copy).resolve()) if file.is_file()
        ]
        same = [file for file in both if _sha256(file) == known["sha256"]]
        changed = [file for file in both if file not in same]
        if changed and (resuming or not same) and not accept_changes:
            raise InputError(
                f"{changed[0]} has changed since the run used it. Restore it, or pass "
                "--accept-changes to go on with it as it is now"
            )
        if both:
            chosen[str((run.path / copy).resolve())] = str(
                (changed if changed and accept_changes else same)[0]
            )
    return [
        layer.relocated(lambda path: chosen.get(path, path))
        for layer in read_layers(run.config_file)
    ]


def edited_file(run: Run, tree: dict[str, Any]) -> str | None:
    """A plugin file that a config names, and that is no longer as the run used it."""
    known = _read_record(run)["files"]
    for copy, origin in portable(tree)[1].items():
        if known.get(copy, {}).get("sha256") != _sha256(Path(origin)):
            return origin
    return None


def find_homes(run: Run) -> None:
    """Let the run's copies of plugin files import what lies beside their originals."""
    for copy, known in _read_record(run)["files"].items():
        plugins.homes[str((run.path / copy).resolve())] = str(Path(known["origin"]).parent)


def _sha256(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _read_record(run: Run) -> dict[str, Any]:
    if not run.code_file.exists():
        return {"files": {}, "signature": None}
    try:
        record = json.loads(run.code_file.read_bytes())
        known = {
            k: {"origin": str(v["origin"]), "sha256": v["sha256"]}
            for k, v in record["files"].items()
        }
        return {"files": known, "signature": record["signature"]}
    except (ValueError, LookupError, TypeError, AttributeError):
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
            if name == "ray_address" or name not in (*MAY_CHANGE_ON_RESUME, "horizon")
        }
    return hmac.new(key, repr((config, record)).encode(), "sha256").hexdigest()


def _make_key(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent) as draft:  # readable by this user alone
        draft.write(secrets.token_bytes(32))
        draft.flush()
        with suppress(FileExistsError):  # of runs that start together, the first one's key holds
            os.link(draft.name, path)
