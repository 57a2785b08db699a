"""Where layers of config come from: files, shipped names, dicts and `key=value` overrides."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

from mahrl.config import yaml_text
from mahrl.errors import InputError, suggest
from mahrl.system import plugins

MOST_EXTENDS = 32
OVERRIDE = "override"  # the source of `key=value` layers

Source = str | os.PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True)
class Layer:
    """Values in the order given, each under a key that may be dotted."""

    source: str  # for messages
    entries: tuple[tuple[str, Any], ...]

    @classmethod
    def of(cls, source: str, values: Mapping[Any, Any]) -> Layer:
        return cls(source, tuple((str(key), value) for key, value in values.items()))

    def relocated(self, move: Callable[[str], str]) -> Layer:
        """With `move` applied to the path of each plugin file that it names."""
        moved = ((key, plugins.relocated(value, move, key)) for key, value in self.entries)
        return Layer(self.source, tuple(moved))

    def anchored(self, folder: Path) -> Layer:
        """With plugin files' paths made absolute; relative ones start from `folder`."""
        return self.relocated(lambda path: str((folder / Path(path).expanduser()).resolve()))


def shipped(*folder: str) -> dict[str, Traversable]:
    """The configs by name, or those in a folder beside them."""
    found = resources.files(".".join(["mahrl.configs", *folder])).iterdir()
    files = sorted(found, key=lambda file: file.name)
    return {file.name.removesuffix(".yaml"): file for file in files if file.name.endswith(".yaml")}


def read_layers(source: Source, folder: Path = Path(), asker: str = "") -> list[Layer]:
    """The config's own layer, after those that it extends. A path starts from `folder`."""
    if isinstance(source, Mapping):
        yaml_text.check_size(dict(source), "config")
        return _with_bases("config", dict(source), Path(), ())
    return _file_layers(locate(os.fspath(source), folder, asker, shipped(), "config"), ())


def override_layer(overrides: Iterable[str]) -> Layer:
    entries = []
    for override in [overrides] if isinstance(overrides, str) else overrides:
        key, equals, text = override.partition("=")
        if not (equals and key.strip() and text.strip()):
            raise InputError(f"override {override!r} should be key=value, such as seed=2")
        entries.append((key.strip(), yaml_text.parse(text, f"override {key}")))
    return Layer(OVERRIDE, tuple(entries)).anchored(Path())


def locate(
    name: str,
    folder: Path,
    asker: str,
    names: dict[str, Traversable],
    noun: str,
    chain: tuple[str, ...] = (),
) -> Traversable:
    """A file, or else one of the shipped `names`. No file in `chain` is suggested."""
    path = folder / Path(name).expanduser()
    if path.exists() and not path.is_dir():
        return path
    if known := names.get(name.lower().removesuffix(".yaml")):
        return known
    beside = [str(file) for file in path.parent.glob("*.y*ml") if str(file) not in chain]
    hint = suggest(name, [*beside, *names])
    raise InputError(f"{asker}{name!r} is neither a file nor a shipped {noun}; {hint}")


def _file_layers(file: Traversable, chain: tuple[str, ...]) -> list[Layer]:
    identity = os.path.realpath(str(file))
    if identity in chain:
        cycle = " -> ".join([*chain[chain.index(identity) :], identity])
        raise InputError(f"{chain[-1]}: extends: makes a cycle: {cycle}")
    if len(chain) > MOST_EXTENDS:
        raise InputError(f"{chain[0]}: extends: goes through more than {MOST_EXTENDS} files")
    document = yaml_text.read(file)
    if not isinstance(document, dict):
        raise InputError(f"{file}: should be a mapping with keys such as domain, method and budget")
    return _with_bases(str(file), document, Path(str(file)).parent, (*chain, identity))


def _with_bases(
    source: str, document: dict[Any, Any], folder: Path, chain: tuple[str, ...]
) -> list[Layer]:
    bases = [document.pop(key) for key in list(document) if str(key).lower() == "extends"]
    layer = Layer.of(source, document).anchored(folder)
    if bases in ([], [None]):
        return [layer]
    if len(bases) > 1 or not isinstance(bases[0], str | os.PathLike):
        raise InputError(f"{source}: extends: should be one shipped name or path")
    base = locate(os.fspath(bases[0]), folder, f"{source}: extends: ", shipped(), "config", chain)
    return [*_file_layers(base, chain), layer]
