"""What every section of a config is made of."""

from collections.abc import Mapping
from datetime import date
from pathlib import PurePath
from typing import Annotated, Any, ClassVar, Literal, get_args, get_origin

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
    def _choices_ignore_case(cls, value: Any, info: ValidationInfo) -> Any:
        kind = cls.model_fields[str(info.field_name)].annotation
        is_choice = get_origin(kind) is Literal and isinstance(value, str)
        return value.lower() if is_choice and value.lower() in get_args(kind) else value

    def as_tree(self) -> dict[str, Any]:
        tree: dict[str, Any] = plain(self.model_dump())
        return tree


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


def key(default: Any, meaning: str) -> Any:
    """A key with its default (`...` if it is required) and its line in the config reference."""
    return Field(default, description=meaning)


def changed(settings: type[Settings], name: str, default: Any) -> Any:
    """A key that a subclass inherits, with another default."""
    return Field(default, description=settings.model_fields[name].description)


def section(settings: type[Settings], meaning: str) -> Any:
    """A nested section whose keys all have defaults."""
    return Field(default_factory=settings, description=meaning)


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

Whole = Annotated[int, Field(ge=0, le=_LARGEST), _NUMBER]
Count = Annotated[int, Field(ge=1, le=_LARGEST), _NUMBER]
Amount = Annotated[float, Field(ge=0), _NUMBER]
Positive = Annotated[float, Field(gt=0), _NUMBER]
Share = Annotated[float, Field(ge=0, le=1), _NUMBER]
Number = Annotated[float, _NUMBER]
Widths = Annotated[tuple[Count, ...], Field(max_length=64)]
