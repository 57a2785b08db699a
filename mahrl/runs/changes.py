"""What may not change between a run and a later use of it."""

from typing import Any

from pydantic import ValidationError

from mahrl.config.schema import Config
from mahrl.errors import InputError
from mahrl.runs.code import portable


def refuse_changes(old: dict[str, Any], new: Config, allowed: tuple[str, ...], when: str) -> None:
    """`old` is a resolved config as a tree. Nothing that it names is imported."""
    before, after = (portable(tree)[0] for tree in (_completed(old, new), new.as_tree()))
    for section in after:
        if section not in allowed and (
            path := _difference(before.get(section), after[section], section)
        ):
            raise InputError(
                f"{path}: cannot change {when}; only {', '.join(allowed)} can. "
                "To train on under other settings, start a new run with init_from"
            )


def _completed(old: dict[str, Any], new: Config) -> dict[str, Any]:
    """With the defaults of any keys that mahrl has gained since."""
    try:
        parts = {
            name: type(getattr(new, name)).model_validate(old[name])
            for name in ("domain", "method")
        }
        return Config.model_validate(old | parts).as_tree()
    except ValidationError:
        return old  # it had another id, which the comparison will name


def _difference(before: Any, after: Any, path: str) -> str | None:
    if not (isinstance(before, dict) and isinstance(after, dict)):
        return None if repr(before) == repr(after) else path
    for key in after:
        if found := _difference(before.get(key), after[key], f"{path}.{key}"):
            return found
    return None if list(before) == list(after) else path  # the order of a domain's types matters
