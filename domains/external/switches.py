"""`no` and `off` are text in YAML, and all text is true in Python. An env must not get them so."""

import inspect
import re
from collections.abc import Callable, Collection
from contextlib import closing
from typing import Any

from mahrl.domains.external.interface import layers
from mahrl.errors import SettingError
from mahrl.system import plugins

_WORDS = {"yes": True, "on": True, "true": True, "no": False, "off": False, "false": False}

Parameters = dict[str, inspect.Parameter]


def with_switches(
    keys: dict[str, Any],
    typed: Collection[str],
    factory: Callable[..., Any],
    make: Callable[..., Any],
) -> dict[str, Any]:
    """The keys, with a bool for each such word among the `typed` that stands for one."""
    for name in typed:
        _refuse_nested(name, keys[name])
    words = {name: keys[name] for name in typed if is_word(keys[name])}
    if not words:
        return keys
    parameters = _parameters(factory)
    if unnamed := words.keys() - parameters.keys():  # the factory passes them on to a class
        others = {name: keys[name] for name in keys.keys() - unnamed}
        with closing(make(**with_switches(others, words.keys() - unnamed, factory, make))) as env:
            for kind in (each for layer in layers(env) for each in type(layer).__mro__):
                parameters = _parameters(vars(kind).get("__init__", object)) | parameters
    return keys | {name: _meant(name, word, parameters.get(name)) for name, word in words.items()}


def is_word(value: Any) -> bool:
    return isinstance(value, str) and value.lower() in _WORDS


def _parameters(function: Callable[..., Any]) -> Parameters:
    try:
        return plugins.parameters(function)
    except ValueError:  # it is compiled
        return {}


def _meant(name: str, word: str, parameter: inspect.Parameter | None) -> str | bool:
    if parameter:
        kinds = f"{parameter.annotation} {type(parameter.default).__name__}"
        is_bool, is_text = (re.search(rf"\b{kind}\b", kinds) for kind in ("bool", "(str|Literal)"))
        if bool(is_bool) != bool(is_text):
            return _WORDS[word.lower()] if is_bool else word
    raise _unclear(name, word)


def _refuse_nested(path: str, value: Any) -> None:
    for name, inner in value.items() if isinstance(value, dict) else ():
        if is_word(inner):
            raise _unclear(f"{path}.{name}", inner)
        _refuse_nested(f"{path}.{name}", inner)


def _unclear(path: str, word: str) -> SettingError:
    return SettingError(
        path,
        f"the env does not say whether it wants a bool or text, and the text {word!r} would count "
        f"as true. Write {str(_WORDS[word.lower()]).lower()}, or for the text, use "
        f"domain.kwargs.{path}",
    )
