"""Writes docs/config-reference.md from the schema: `make docs`."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Literal, get_args, get_origin

from pydantic_core import to_jsonable_python

from mahrl import registry
from mahrl.config.keys import dotted_keys, shape_of
from mahrl.config.schema import Config
from mahrl.core.schedule import Schedule
from mahrl.domains.external.settings import ExternalSettings
from mahrl.schema import Settings, is_part

_HEAD = """# Config reference

Every key, with its default. `make docs` writes this page from the schema.
[Configs](config.md) explains files, layers and overrides. A key that names a part, such as
`method.selector`, takes an id, or a mapping with an `id` and that part's keys; its id may also be
[your own](extending.md).
"""
_COLUMNS = "| key | default | meaning |\n| --- | --- | --- |"
_SCHEDULES = (
    "A key marked *(rate)* takes a number or a schedule, such as `{start: 1e-3, floor: 1e-5}`.\n"
)


def reference() -> str:
    lines = [_HEAD, "## Every run\n", *_table(Config, "")]
    lines += ["## Schedules\n", _SCHEDULES, *_table(Schedule, "RATE.")]
    lines += [
        "## Other domains\n",
        f"{ExternalSettings.__doc__}\n",
        *_table(ExternalSettings, "domain."),
    ]
    for kind, names in registry.CATALOGUE.items():
        where = kind if kind in Config.model_fields else f"method.{kind}"
        classes = {name: registry.settings_class(kind, name) for name in names}
        lines += [f"## `{where}.id`\n", "| id | |\n| --- | --- |"]
        lines += [*(f"| `{name}` | {each.__doc__} |" for name, each in classes.items()), ""]
        lines += _shared_tables(classes, f"{where}.")
    return "\n".join(lines)


def _shared_tables(classes: Mapping[str, type[Settings]], prefix: str) -> Iterator[str]:
    """Each key once, under the parts that have it."""
    keys: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for owner, settings in classes.items():
        for name, default, meaning in _rows(settings, prefix):
            keys[name, meaning][owner] = default
    tables: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for (name, meaning), defaults in keys.items():
        [(usual, _)] = Counter(defaults.values()).most_common(1)
        others = (f"{own} in `{owner}`" for owner, own in defaults.items() if own != usual)
        tables[tuple(defaults)].append(f"| `{name}` | {'; '.join([usual, *others])} | {meaning} |")
    for owners, rows in tables.items():
        yield from (
            f"### Keys of {', '.join(f'`{each}`' for each in owners)}\n",
            _COLUMNS,
            *rows,
            "",
        )


def _table(settings: type[Settings], prefix: str) -> list[str]:
    rows = (
        f"| `{name}` | {default} | {meaning} |"
        for name, default, meaning in _rows(settings, prefix)
    )
    return [_COLUMNS, *rows, ""]


def _rows(settings: type[Settings], prefix: str) -> Iterator[tuple[str, str, str]]:
    parts: tuple[str, ...] = ()  # these have tables of their own
    for name, field in dotted_keys(settings, prefix):
        if name.endswith(".id") or name.startswith(parts):
            continue
        value = field.get_default(call_default_factory=True)
        if field.is_required():
            default = "required"
        elif isinstance(value, Settings) and not isinstance(value, Schedule):
            default = ""
        else:
            plain = json.dumps(to_jsonable_python(value, exclude_none=True))
            default = "`" + plain.replace('"', "") + "`"
        choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
        if is_part(field.annotation) and not field.is_required():
            parts, choices = (*parts, f"{name}."), tuple(registry.CATALOGUE[field.annotation.KIND])
        listed = f" One of {', '.join(f'`{choice}`' for choice in choices)}." if choices else ""
        listed += " *(rate)*" if shape_of(field.annotation) is Schedule else ""
        yield name, default, f"{field.description}{listed}"


if __name__ == "__main__":
    print(reference(), end="")
