"""Walking the schema: what lies under a key."""

from collections.abc import Iterator
from dataclasses import dataclass
from types import UnionType
from typing import Any, Union, get_args, get_origin

from mahrl import registry
from mahrl.core.schedule import Schedule
from mahrl.schema import Settings, is_part


@dataclass(frozen=True)
class Named:
    """A mapping whose keys the user chooses."""

    entries: "Shape"


class Free:
    """Someone else's keys: any names, any values, nested or not."""


# None is a plain value.
Shape = type[Settings] | Named | Free | None


def shape_of(annotation: Any) -> Shape:
    if get_origin(annotation) is dict:
        return Named(shape_of(get_args(annotation)[1]))
    options = (
        get_args(annotation) if get_origin(annotation) in (UnionType, Union) else (annotation,)
    )
    for option in options:
        if get_origin(option) is None and isinstance(option, type) and issubclass(option, Settings):
            return option
    return None


def dotted_keys(settings: type[Settings], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every key under a section with its pydantic field, parents first.

    Under a part come the keys of its default.
    """
    for name, field in settings.model_fields.items():
        yield prefix + name, field
        shape, under = shape_of(field.annotation), f"{prefix}{name}."
        if is_part(shape) and not field.is_required():
            shape = registry.settings_class(shape.KIND, field.default)
        if isinstance(shape, Named):
            shape, under = shape.entries, f"{under}NAME."
        if isinstance(shape, type) and shape is not Schedule:  # every rate has the same keys
            yield from dotted_keys(shape, under)
