"""Files that are replaced whole or not at all, and the format that holds arrays.

That format is safetensors. Its metadata holds the kind of file, the format's version, the nested
state as JSON with each array's place marked, and a checksum. An array of `bytes` objects is stored
as numbers into one list of the distinct ones. Nothing is pickled.
"""

import csv
import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from mahrl.core.arrays import Array, State
from mahrl.errors import InputError, RunError

FORMAT_VERSIONS = {"checkpoint": 2, "team": 2, "demonstration": 1}
Location = str | os.PathLike[str]


class DamagedFileError(InputError):
    """A file that is cut off or has been altered."""


@contextmanager
def replacing(path: Path, backup: Path | None = None) -> Iterator[Path]:
    """Gives a path to write, which then takes `path`'s place. The old file may become `backup`."""
    partial = path.with_name(f"{path.name}.partial")
    partial.unlink(missing_ok=True)  # in someone else's folder it could be a link
    try:
        yield partial
        _sync(partial)
        if backup and path.exists():
            path.replace(backup)
        partial.replace(path)
        _sync(path.parent)
    finally:
        partial.unlink(missing_ok=True)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2) + "\n")


def write_csv(path: Path, rows: Iterable[Iterable[Any]]) -> None:
    with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(map(_for_a_spreadsheet, row) for row in rows)


def _for_a_spreadsheet(value: Any) -> str | float | None:
    """A leading quote keeps text from being run as a formula."""
    if isinstance(value, str) and value.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r")):
        return f"'{value}"
    return value if isinstance(value, float | None) else as_text(value)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)


def write_state(path: Path, kind: str, state: State, backup: Path | None = None) -> None:
    arrays: dict[str, Array] = {}
    blobs: dict[bytes, int] = {}

    def without_arrays(value: Any, where: str) -> Any:
        if isinstance(value, dict):
            return {key: without_arrays(inner, f"{where}/{key}") for key, inner in value.items()}
        if isinstance(value, list | tuple):
            return [without_arrays(inner, f"{where}/{i}") for i, inner in enumerate(value)]
        if not isinstance(value, np.ndarray):
            return value
        if value.dtype == object:
            numbers = (blobs.setdefault(blob, len(blobs)) for blob in value.flat)
            places = np.fromiter(numbers, np.int64, value.size).reshape(value.shape)
            return {"$blobs": without_arrays(places, where)}
        if value.dtype.kind == "f" and not np.isfinite(value).all():
            raise RunError(f"{where[1:]} has non-finite values, so {path.name} was not replaced")
        name = f"{len(arrays)}{where}"  # numbered, since users' names may hold slashes
        arrays[name] = np.ascontiguousarray(value)
        return {"$array": name}

    text = json.dumps(without_arrays(state, ""))
    if blobs:
        arrays["blobs"] = np.frombuffer(b"".join(blobs), np.uint8)
        arrays["blob_ends"] = np.cumsum([len(blob) for blob in blobs])
    metadata = {"kind": kind, "version": str(FORMAT_VERSIONS[kind]), "state": text}
    with replacing(path, backup) as partial:
        partial.write_bytes(save(arrays, metadata | {"sha256": _checksum(text, arrays)}))


def read_state(path: Path, kind: str, from_format_1: Callable[[State], State] = dict) -> State:
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, TypeError) as error:
        raise DamagedFileError(f"{path} is damaged: {error}") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error}") from None
    version = metadata.get("version", "")
    if version.isdecimal() and int(version) > FORMAT_VERSIONS[kind]:
        raise InputError(f"{path} has format version {version}; upgrade mahrl to open it")
    text = metadata.get("state", "")
    if metadata.get("kind") != kind or metadata.get("sha256") != _checksum(text, arrays):
        raise DamagedFileError(f"{path} is damaged: it is not a {kind} as mahrl wrote it")
    spans = pairwise([0, *arrays.get("blob_ends", ())])
    blobs = np.fromiter((arrays["blobs"][start:end].tobytes() for start, end in spans), object)

    def with_arrays(node: dict[str, Any]) -> Any:
        if "$blobs" in node:
            return blobs[node["$blobs"]]
        return arrays[node["$array"]] if "$array" in node else node

    state: State = json.loads(text, object_hook=with_arrays)
    return from_format_1(state) if version == "1" else state


def _checksum(text: str, arrays: dict[str, Array]) -> str:
    digest = hashlib.sha256(text.encode())
    for name in sorted(arrays):
        digest.update(f"{name}{arrays[name].dtype}{arrays[name].shape}".encode())
        digest.update(arrays[name].data)
    return digest.hexdigest()
