"""Lays layers of config over each other, guided by the schema."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from mahrl import registry
from mahrl.config.keys import Free, Named, Shape, dotted_keys, shape_of
from mahrl.config.schema import Config
from mahrl.config.sources import OVERRIDE, Layer
from mahrl.errors import InputError, SettingError, nearest, suggest
from mahrl.schedule import Schedule
from mahrl.schema import REPLACED, Settings

log = logging.getLogger(__name__)

Path = tuple[str, ...]


class Merged:
    """`tree` is the plain nested result. Unknown and doubled keys are refused on the way."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        self.tree: dict[str, Any] = {}
        files = [layer.source for layer in layers if layer.source != OVERRIDE]
        self._origins: dict[Path, str] = {(): files[-1]}
        self.classes: dict[str, type[Settings]] = {}
        # A layer that comes before any id is meant for the first id given.
        for section in registry.CATALOGUE:
            self._switch(
                section, next(filter(None, (self._id_in(each, section) for each in layers)), None)
            )
        for layer in layers:
            self._source, self._set_here = layer.source, set[Path]()
            for section in registry.CATALOGUE:
                if name := self._id_in(layer, section):
                    self._switch(section, name)
            for key, value in layer.entries:
                self._assign(self.tree, Config, (), key.split("."), value)

    def error(self, problem: SettingError) -> InputError:
        """The problem, with the layer that last set its key or the nearest section around it."""
        path = tuple(problem.key.split("."))
        source = next(filter(None, (self._origins.get(path[:n]) for n in range(len(path), -1, -1))))
        return InputError(f"{source}: {problem.key}: {problem.reason}")

    def _refuse(self, path: Sequence[str], reason: str) -> InputError:
        return InputError(f"{self._source}: {'.'.join(map(str, path))}: {reason}")

    def _id_in(self, layer: Layer, section: str) -> str | None:
        self._source, found = layer.source, None
        for key, value in layer.entries:
            if key.lower() == section and not isinstance(value, Mapping | None):
                raise self._refuse([key], f"should be a mapping; did you mean {key}.id={value}?")
            inside = value.items() if key.lower() == section and value else ()
            for name, given in [(key, value), *((f"{key}.{k}", v) for k, v in inside)]:
                if name.lower() == f"{section}.id":
                    found = self._canonical(section, given)
        return found

    def _canonical(self, section: str, name: Any) -> str:
        try:
            return registry.canonical_id(section, name)
        except SettingError as problem:
            raise self._refuse([section, "id"], problem.reason) from None

    def _switch(self, section: str, name: str | None) -> None:
        """Make `name` the section's id. A change drops the keys that were meant for the old one."""
        old = self.tree.get(section, {})
        if name is None or old.get("id") == name:
            return
        try:
            new = registry.settings_class(section, name)
        except SettingError as problem:
            raise self._refuse([section, "id"], problem.reason) from None
        carried = new.CARRIED & self.classes.get(section, new).CARRIED
        self.tree[section] = {"id": name} | {key: old[key] for key in old if key in carried}
        dropped = [
            f"{section}.{key}"
            for key in old
            if key not in self.tree[section] and old[key] is not None
        ]
        if section == "domain" and self.tree.get("test", {}).pop("domain", None):
            dropped.append("test.domain")
        if dropped:
            log.warning("%s.id is now %s, which drops %s", section, name, ", ".join(dropped))
        self.classes[section] = new

    def _assign(
        self, node: dict[str, Any], shape: Shape, at: Path, keys: list[str], value: Any
    ) -> None:
        """Set the value under `keys` in `node`, which lies `at` a path and has a `shape`."""
        key, rest = self._known(node, shape, at, keys), keys[1:]
        path = (*at, key)
        if path in (("domain", "id"), ("method", "id")) and not rest:
            return
        if len(path) == 1 and key in registry.CATALOGUE and key not in self.classes:
            self._canonical(key, None)
        field = shape.model_fields.get(key) if isinstance(shape, type) else None
        if field:
            below = (
                self.classes.get(key)
                if not at and key in self.classes
                else shape_of(field.annotation)
            )
        else:
            below = shape.entries if isinstance(shape, Named) else Free()
        self._origins[path] = self._source

        if path == ("test", "domain"):
            self._defer(node, rest, value)
        elif rest:
            if below is None:
                raise self._refuse([*path, *rest], f"{'.'.join(path)} has no keys; set it whole")
            self._assign(_opened(node, key, field, below), below, path, rest, value)
        elif below is not None and isinstance(value, Mapping):
            if field and REPLACED in field.metadata:
                node[key] = {}
            inside = _opened(node, key, field, below)
            for name, inner in value.items():
                names = (
                    str(name).split(".")
                    if isinstance(below, type)
                    else [name if isinstance(below, Free) else str(name)]
                )
                self._assign(inside, below, path, names, inner)
        elif value is None and isinstance(below, type) and field and field.annotation is below:
            node.setdefault(key, {})  # a heading with nothing under it
        else:
            if path in self._set_here and self._source != OVERRIDE:
                raise self._refuse(path, "duplicate key; keep one")
            self._set_here.add(path)
            node[key] = value

    def _defer(self, test: dict[str, Any], keys: list[str], value: Any) -> None:
        """`test.domain` stays a layer, to be laid over the final training world."""
        if not keys and not isinstance(value, Mapping | None):
            raise self._refuse(["test", "domain"], "should be a mapping of domain keys")
        changes = test.setdefault("domain", {})
        given = {".".join(keys): value} if keys else value or {}
        for name, inner in _flattened(given, self.classes.get("domain", Settings)):
            changes.pop(name, None)
            changes[name] = inner

    def _known(self, node: dict[str, Any], shape: Shape, at: Path, keys: list[str]) -> str:
        key = keys[0]
        if isinstance(shape, type):
            if key.lower() not in shape.model_fields and shape.model_config.get("extra") == "allow":
                return key
            if key.lower() not in shape.model_fields:
                raise self._refuse([*at, *keys], f"unknown key; {self._hint(shape, at, key)}")
            return key.lower()
        if key in node or len(keys) == 1 or isinstance(shape, Free):
            return key
        # A dotted key that goes through a new name is more often a slip than a new type.
        match = nearest(key, node)
        if match and match.lower() != key.lower():
            whole = f"{'.'.join([*at, key])}={{{keys[1]}: ...}}"
            reason = f"unknown name; did you mean {match!r}? To add a type, write {whole}"
            raise self._refuse([*at, key], reason)
        return match or key

    def _hint(self, shape: type[Settings], at: Path, key: str) -> str:
        siblings = [*shape.model_fields, *(() if at else ("extends",))]
        everywhere = [name for name, _ in dotted_keys(Config)]
        for section, settings in self.classes.items():
            everywhere += [name for name, _ in dotted_keys(settings, f"{section}.")]
        elsewhere = [name for name in everywhere if name.endswith(f".{key.lower()}")]
        match = nearest(key, siblings)
        if elsewhere and not (match and match.startswith(key.lower())):
            return f"did you mean {' or '.join(map(repr, elsewhere))}?"
        if match:
            return f"did you mean {'.'.join([*at, match])!r}?"
        return suggest(key, siblings)


def _opened(
    node: dict[str, Any], key: str, field: FieldInfo | None, shape: Shape
) -> dict[str, Any]:
    """The mapping under `key`. A new one starts as the default set of types or schedule."""
    if not isinstance(node.get(key), dict):
        default = field.get_default(call_default_factory=True) if field else None
        if shape is Schedule:  # a plain rate becomes the schedule's start
            default = node.get(key, default)
            default = default if isinstance(default, Schedule) else {"start": default}
        elif not isinstance(default, dict):
            default = {}
        node[key] = to_jsonable_python(default, serialize_unknown=True)
    opened: dict[str, Any] = node[key]
    return opened


def _flattened(values: Mapping[Any, Any], settings: type[Settings]) -> Iterator[tuple[str, Any]]:
    """Sections become dotted keys, so that two layers' changes to one section both hold."""
    for name, value in values.items():
        field = settings.model_fields.get(str(name).lower())
        shape = shape_of(field and field.annotation)
        if isinstance(shape, type) and isinstance(value, Mapping):
            yield from ((f"{name}.{key}", inner) for key, inner in _flattened(value, shape))
        else:
            yield str(name), value
