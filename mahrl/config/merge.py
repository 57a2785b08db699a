"""Lays layers of config over each other, guided by the schema."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from mahrl import registry
from mahrl.config.inheritance import inherited
from mahrl.config.keys import OTHER_LIBRARIES, Free, Named, Shape, dotted_keys, shape_of
from mahrl.config.schema import Config
from mahrl.config.sources import OVERRIDE, Layer
from mahrl.core.schedule import Schedule
from mahrl.errors import InputError, SettingError, nearest, suggest
from mahrl.schema import REPLACED, Part, Settings, is_part

log = logging.getLogger(__name__)

Path = tuple[str, ...]

_SECTIONS = ("domain", "method")  # the parts that every config names


class Merged:
    """`tree` is the plain nested result. Unknown and doubled keys are refused on the way."""

    def __init__(self, layers: Sequence[Layer], inherits: bool = True) -> None:
        self._inherits = inherits  # whether a changed id keeps more than the `CARRIED` keys
        self.tree: dict[str, Any] = {}
        files = [layer.source for layer in layers if layer.source != OVERRIDE]
        self._origins: dict[Path, str] = {(): files[-1]}
        self._set_here = set[Path]()  # by the present layer
        self.classes: dict[Path, type[Part]] = {}  # of the parts that the layers have named
        # A layer that comes before any id is meant for the first id given.
        for section in _SECTIONS:
            ids = (self._id_in(each, (section,), section) for each in layers)
            self._switch(self.tree, (section,), section, next(filter(None, ids), None))
        for layer in layers:
            self._layer, self._source, self._set_here = layer, layer.source, set()
            for section in _SECTIONS:
                name = self._id_in(layer, (section,), section)
                self._switch(self.tree, (section,), section, name)
            for key, value in layer.entries:
                self._assign(self.tree, Config, (), key.split("."), value)

    def error(self, problem: SettingError) -> InputError:
        """The problem, with the layer that last set its key or the nearest section around it."""
        path = tuple(problem.key.split("."))
        source = next(filter(None, (self._origins.get(path[:n]) for n in range(len(path), -1, -1))))
        return InputError(f"{source}: {problem.key}: {problem.reason}")

    def _refuse(self, path: Sequence[str], reason: str) -> InputError:
        return InputError(f"{self._source}: {'.'.join(map(str, path))}: {reason}")

    def _id_in(self, layer: Layer, path: Path, kind: str) -> str | None:
        """The id that a layer gives to the part at `path`, wherever in the layer it stands."""
        self._source, found = layer.source, None
        for key, given in _leading_to(layer.entries, (), (*path, "id")):
            if key == path and not isinstance(given, Mapping | None) and len(path) == 1:
                raise self._refuse(key, f"should be a mapping; did you mean {kind}.id={given}?")
            if key == (*path, "id") or (key == path and not isinstance(given, Mapping | None)):
                found = self._looked_up(registry.canonical_id, path, kind, given)
        return found

    def _looked_up[T](
        self, look_up: Callable[[str, Any], T], path: Path, kind: str, name: Any
    ) -> T:
        try:
            return look_up(kind, name)
        except SettingError as problem:
            raise self._refuse([*path, "id"], problem.reason) from None

    def _switch(self, node: dict[str, Any], path: Path, kind: str, name: str | None) -> None:
        """Make `name` the id at `path`. A change drops the keys that the new one does not share."""
        old, where = node.get(path[-1], {}), ".".join(path)
        if name is None or old.get("id") == name:
            return
        new = self._looked_up(registry.settings_class, path, kind, name)
        kept = node[path[-1]] = {"id": name} | (self._kept(kind, old, name) if old else {})
        dropped = [f"{where}.{key}" for key in old if key not in kept and old[key] is not None]
        for key in new.IDLES:
            beside = (*path[:-1], key)
            if key in node and not any(each[: len(beside)] == beside for each in self._set_here):
                dropped.append(".".join(beside))
                del node[key]
        if kind == "domain" and old:
            dropped += self._drop_from_test_world(old["id"], name)
        if dropped:
            log.warning("%s.id is now %s, which drops %s", where, name, ", ".join(dropped))
        self.classes[path] = new

    def _kept(self, kind: str, old: dict[str, Any], name: str) -> dict[str, Any]:
        before, after = (registry.settings_class(kind, each) for each in (old["id"], name))
        carried = {key: old[key] for key in old if key in before.CARRIED & after.CARRIED}
        return (inherited(kind, old, name) if self._inherits else {}) | carried

    def _drop_from_test_world(self, before: str, after: str) -> list[str]:
        """Drop the changes that the new domain has no key for, and name them."""
        changes = self.tree.get("test", {}).get("domain", {})
        heads = {key: key.partition(".")[0].lower() for key in changes}
        given = {heads[key]: value for key, value in changes.items()}
        kept = {} if "id" in given else self._kept("domain", {"id": before} | given, after)
        lost = [key for key in changes if heads[key] not in kept]
        for key in lost:
            del changes[key]
        return [f"test.domain.{key}" for key in lost]

    def _part(self, node: dict[str, Any], path: Path, field: FieldInfo, kind: str) -> type[Part]:
        """The class of the part at `path`, once the present layer has had its say."""
        if len(path) > 1:
            default = None if path[-1] in node or field.is_required() else field.default
            self._switch(node, path, kind, self._id_in(self._layer, path, kind) or default)
        if path[-1] not in node:
            self._looked_up(registry.canonical_id, path, kind, None)
        return self.classes[path]

    def _assign(
        self, node: dict[str, Any], shape: Shape, at: Path, keys: list[str], value: Any
    ) -> None:
        """Set the value under `keys` in `node`, which lies `at` a path and has a `shape`."""
        key, rest = self._known(node, shape, at, keys), keys[1:]
        path = (*at, key)
        if key == "id" and is_part(shape) and not rest:
            return
        field = shape.model_fields.get(key) if isinstance(shape, type) else None
        below: Shape
        if field and is_part(field.annotation):
            below = self._part(node, path, field, field.annotation.KIND)
            self._set_here.add((*path, ""))
            value = value if rest or isinstance(value, Mapping) else {}  # an id alone, or nothing
        elif field:
            below = shape_of(field.annotation)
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
        for name, inner in _flattened(given, self.classes.get(("domain",), Settings)):
            changes.pop(name, None)
            changes[name] = inner

    def _known(self, node: dict[str, Any], shape: Shape, at: Path, keys: list[str]) -> str:
        key = keys[0]
        if isinstance(shape, type):
            if key.lower() not in shape.model_fields and shape.model_config.get("extra") == "allow":
                return key
            if key.lower() not in shape.model_fields:
                if reason := shape.lacking(key.lower()):
                    raise self._refuse([*at, key], reason)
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
        for path, settings in self.classes.items():
            everywhere += [name for name, _ in dotted_keys(settings, f"{'.'.join(path)}.")]
        endings = tuple(f".{name}" for name in OTHER_LIBRARIES.get(key.lower(), "").split())
        if ours := [name for name in dict.fromkeys(everywhere) if f".{name}".endswith(endings)]:
            ours = [name for name in ours if name.startswith(".".join(at))] or ours
            least = min(name.count(".") for name in ours)
            nearest_keys = (repr(name) for name in ours if name.count(".") == least)
            return f"mahrl calls it {' or '.join(nearest_keys)}"
        elsewhere = [name for name in dict.fromkeys(everywhere) if name.endswith(f".{key.lower()}")]
        match = nearest(key, siblings)
        if elsewhere and not (match and match.startswith(key.lower())):
            return f"did you mean {' or '.join(map(repr, elsewhere))}?"
        if match:
            return f"did you mean {'.'.join([*at, match])!r}?"
        return suggest(key, siblings)


def _leading_to(
    entries: Iterable[tuple[Any, Any]], at: Path, goal: Path
) -> Iterator[tuple[Path, Any]]:
    """The entries, nested or dotted, that lie on the way to `goal`; their paths in lower case."""
    for key, value in entries:
        path = (*at, *str(key).lower().split("."))
        if path == goal[: len(path)]:
            yield path, value
            if isinstance(value, Mapping):
                yield from _leading_to(value.items(), path, goal)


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
