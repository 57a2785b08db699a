"""What every section of a config is made of."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from pathlib import PurePath
from typing import Annotated, Any, ClassVar, Literal, TypeGuard, get_args, get_origin

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    WrapValidator,
    field_validator,
)

from mahrl import registry
from mahrl.core.spec import Spec
from mahrl.errors import SettingError

# Marks a mapping of user-named entries that a later layer replaces instead of merging into.
REPLACED = "replaced"


class Settings(BaseModel):
    """A section of a config: frozen, with no unknown keys and no NaN."""

    # Keys that survive a change of `id` between two sections that both list them.
    CARRIED: ClassVar[frozenset[str]] = frozenset()

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
    )

    @field_validator("*", mode="before")
    @classmethod
    def _read_names(cls, value: Any, info: ValidationInfo) -> Any:
        """A part's id picks its class. Ids and choices are taken in any letter case."""
        kind = cls.model_fields[str(info.field_name)].annotation
        if is_part(kind) and isinstance(value, str | dict):
            keys = value if isinstance(value, dict) else {"id": value}
            name = registry.canonical_id(kind.KIND, keys.get("id"))
            return registry.settings_class(kind.KIND, name).model_validate(keys | {"id": name})
        forms = (each for each in (kind, *get_args(kind)) if get_origin(each) is Literal)
        is_choice = isinstance(value, str) and any(
            value.lower() in get_args(each) for each in forms
        )
        return value.lower() if is_choice else value

    def as_tree(self) -> dict[str, Any]:
        tree: dict[str, Any] = plain(self.model_dump())
        return tree

    def given_keys(self) -> dict[str, Any]:
        """Those that were not left to their defaults."""
        return {name: getattr(self, name) for name in self.model_fields_set}

    def check_fit(self, spec: Spec) -> None:
        """Raise SettingError for a key of this section that does not suit the domain."""

    @classmethod
    def lacking(cls, name: str) -> str | None:
        """Why it has no such key, though others of its kind have."""
        return None

    def refuse_unused(self, names: Iterable[str], reason: str) -> None:
        """Raise SettingError for the first of these keys that differs from its default."""
        blank = type(self).model_construct()
        for name in names:
            given, usual = getattr(self, name), getattr(blank, name)
            if isinstance(given, Part):  # its default is an id
                usual = type(given)(id=usual) if usual == given.id else None
            if _tree(given) != _tree(usual):
                raise SettingError(name, reason)

    def walk(self, prefix: str) -> Iterator[tuple[str, Settings]]:
        """This section and all those under it, each with its dotted key."""
        yield prefix, self
        for name, value in self:
            if isinstance(value, Settings):
                yield from value.walk(f"{prefix}.{name}")


def _tree(value: Any) -> Any:
    return value.as_tree() if isinstance(value, Settings) else value


class Part(Settings):
    """A section whose `id` picks its class: a built-in one, or a user's."""

    KIND: ClassVar[str]  # its heading in the registry
    IDLES: ClassVar[tuple[str, ...]] = ()  # keys of the section around it that it leaves unused

    id: str


def is_part(annotation: Any) -> TypeGuard[type[Part]]:
    is_class = get_origin(annotation) is None and isinstance(annotation, type)
    return is_class and issubclass(annotation, Part)


def plain(value: Any, where: str = "") -> Any:
    """`value` in the types that come back from YAML as they went in."""
    if isinstance(value, Mapping):
        return {plain(k, where): plain(v, f"{where}.{k}") for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each, where) for each in value]
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist(), where)
    if isinstance(value, PurePath):
        return str(value)
    if value is None or type(value) in (bool, int, float, str, date):
        return value
    raise SettingError(where[1:], f"a config cannot hold a value of type {type(value).__name__}")


def flattened(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value of nested mappings, under its dotted key."""
    for name, value in tree.items():
        if isinstance(value, Mapping):
            yield from flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def key(default: Any, meaning: str) -> Any:
    """A key with its default (`...` if it is required) and its line in the config reference."""
    return Field(default, description=meaning)


def changed(settings: type[Settings], name: str, default: Any) -> Any:
    """A key that a subclass inherits, with another default."""
    return Field(default, description=settings.model_fields[name].description)


def section(settings: type[Settings], meaning: str) -> Any:
    """A nested section whose keys all have defaults."""
    return Field(default_factory=settings, description=meaning)


def part(default: str, meaning: str) -> Any:
    """A key that holds a Part: an id, or a mapping with an id and that part's own keys."""
    return Field(default, description=meaning, validate_default=True)


def expecting(forms: str) -> WrapValidator:
    """For a key that takes several forms: one message in place of one for each form."""

    def check(value: Any, validate: Any) -> Any:
        try:
            return validate(value.lower() if isinstance(value, str) else value)
        except ValidationError:
            raise ValueError(f"should be {forms}") from None

    return WrapValidator(check)


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


_NUMBER = BeforeValidator(_not_a_flag)
_LARGEST = 2**63 - 1

# An optional section is on with `true` or any of its keys, and off with `false` or null.
Switch = BeforeValidator(lambda given: {} if given is True else None if given is False else given)

Whole = Annotated[int, Field(ge=0, le=_LARGEST), _NUMBER]
Count = Annotated[int, Field(ge=1, le=_LARGEST), _NUMBER]
Amount = Annotated[float, Field(ge=0), _NUMBER]
Positive = Annotated[float, Field(gt=0), _NUMBER]
Share = Annotated[float, Field(ge=0, le=1), _NUMBER]
Number = Annotated[float, _NUMBER]
Widths = Annotated[tuple[Count, ...], Field(max_length=64)]
