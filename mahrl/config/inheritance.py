"""Which keys of a part keep their meaning when its `id` changes."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from mahrl import registry
from mahrl.schema import Part
from mahrl.system import plugins

_INTERFACES = ("gymnasium.core", "pettingzoo.utils")  # modules whose classes every env derives from


def inherited(kind: str, old: Mapping[str, Any], name: str) -> dict[str, Any]:
    """Those of a part's keys, `old`, that pass to the part called `name`."""
    before, after = (registry.settings_class(kind, each) for each in (old["id"], name))
    # Built-in bases that no id names do not count: ppo's `rate` or `steps` would ruin acktr.
    shared = [
        each
        for each in _shared_ancestors(before, after)
        if f"{each.__module__}:{each.__name__}" in registry.CATALOGUE[kind].values()
        or (issubclass(each, Part) and not each.__module__.startswith("mahrl."))
    ]
    declared = {key for each in shared for key in each.model_fields}
    keys = {key for key in declared if _means_the_same(key, before, after)}
    if kind == "domain" and (envs := _env_classes(old["id"], name)):
        keys |= _passed_to_env(envs[0], envs[1], old, after)
    keys -= {key for key in keys & old.keys() if _is_old_default(key, old[key], before, after)}
    return {key: value for key, value in old.items() if key in keys and key != "id"}


def _shared_ancestors(one: type, other: type) -> list[Any]:
    """By name, since a plugin file and an import of it make two copies of its classes."""

    def name(cls: type) -> tuple[str, str]:
        file = getattr(sys.modules.get(cls.__module__), "__file__", None) or cls.__module__
        return Path(file).name, cls.__qualname__

    others = set(map(name, other.__mro__))
    return [each for each in one.__mro__ if name(each) in others]


def _means_the_same(key: str, before: type[Part], after: type[Part]) -> bool:
    """A subclass may give a key another default, but not another type or description."""
    old, new = before.model_fields[key], after.model_fields[key]
    descriptions = {old.description, new.description} - {None}
    return old.annotation == new.annotation and len(descriptions) < 2


def _is_old_default(key: str, value: Any, before: type[Part], after: type[Part]) -> bool:
    """A run's stored config spells out every default, which must not hide a subclass's own."""
    if key not in before.model_fields or before.model_fields[key].is_required():
        return False
    fields = before.model_fields[key], after.model_fields[key]
    old, new = (
        to_jsonable_python(each.get_default(call_default_factory=True), serialize_unknown=True)
        for each in fields
    )
    return bool(old != new and value == old)


def _env_classes(*names: str) -> list[type]:
    """Nothing, unless each id names an outside env's class."""
    if any(name.partition(":")[0] in registry.FAMILIES for name in names):
        return []
    found = [registry.find("domain", name) for name in names]
    are_envs = all(isinstance(each, type) and not issubclass(each, Part) for each in found)
    return found if are_envs else []


def _passed_to_env(
    before: type, after: type, old: Mapping[str, Any], settings: type[Part]
) -> set[str]:
    shared = [
        each
        for each in _shared_ancestors(before, after)
        if hasattr(each, "step") and not each.__module__.startswith(_INTERFACES)
    ]
    keys = {key for key in old if _takes(after, key) and any(_takes(e, key) for e in shared)}
    return keys | set(settings.model_fields if shared else ())


def _takes(cls: type, key: str) -> bool:
    """Whether its constructor does, itself or by handing other keys on to its parents'."""
    constructors = [vars(each)["__init__"] for each in cls.__mro__[:-1] if "__init__" in vars(each)]
    for constructor in constructors:
        parameters = plugins.parameters(constructor)
        if key in parameters:
            return True
        if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
            return False
    return bool(constructors)
