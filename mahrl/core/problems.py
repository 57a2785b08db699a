"""Turns what validation finds into one message that names the key and the fix."""

import re
import reprlib
from collections.abc import Callable
from typing import Any

from pydantic import ValidationError

from mahrl.errors import InputError, SettingError, suggest
from mahrl.schema import Settings

_PLAIN_WORDS = {
    "tuple_type": "should be a list, such as [a, b]",
    "dict_type": "should be a mapping, such as {name: value}",
    "model_type": "should be a mapping, such as {key: value}",
    "int_from_float": "should be a whole number",
    "int_parsing": "should be a whole number",
    "int_parsing_size": "is too large",
    "int_type": "should be a whole number",
    "float_parsing": "should be a number",
    "float_type": "should be a number",
    "bool_parsing": "should be true or false",
    "bool_type": "should be true or false",
    "string_type": "should be text",
}


def first_problem(error: ValidationError | SettingError) -> SettingError:
    if isinstance(error, SettingError):
        return error
    detail = error.errors(include_url=False)[0]
    path, kind, given = [str(part) for part in detail["loc"]], detail["type"], detail["input"]
    context = detail.get("ctx", {})
    if isinstance(cause := context.get("error"), SettingError):
        return SettingError(".".join([*path, cause.key]), cause.reason)
    if kind == "missing":
        reason = "is required"
    elif kind == "extra_forbidden":
        reason = "unknown key"
    elif kind == "literal_error":
        choices = re.findall(r"'(.*?)'", context["expected"])
        reason = f"unknown choice {reprlib.repr(given)}; {suggest(given, choices)}"
    else:
        expected = _PLAIN_WORDS.get(kind) or str(cause or detail["msg"].removeprefix("Input "))
        reason = f"{expected}, not {'null' if given is None else reprlib.repr(given)}"
    return SettingError(".".join(path), reason)


def checked[Section: Settings](
    settings: type[Section], values: Any, name: str, check: Callable[[Section], None]
) -> Section:
    """Validate a section called `name` that was given outside a config, then `check` it."""
    try:
        section = settings.model_validate(values)
        check(section)
    except ValidationError as error:
        problem = first_problem(error)
        raise InputError(f"{name}.{problem.key}".rstrip(".") + f": {problem.reason}") from None
    except SettingError as problem:
        raise InputError(f"{problem.key}: {problem.reason}") from None
    return section
