"""Writes docs/config-reference.md from the schema: `make docs`."""

import json
from collections.abc import Iterator
from typing import Literal, get_args, get_origin

from pydantic_core import to_jsonable_python

from mahrl import registry
from mahrl.config.keys import dotted_keys, shape_of
from mahrl.config.schema import Config
from mahrl.schema import Settings

_HEAD = """# Config reference

Every key, with its default. `make docs` writes this page from the schema.
[Configs](config.md) explains files, layers and overrides.
"""


def reference() -> str:
    lines = [_HEAD, "## Every run\n", *_table(Config, "")]
    for section, names in registry.CATALOGUE.items():
        for name in names:
            settings = registry.settings_class(section, name)
            lines += [f"## `{section}.id: {name}`\n", f"{settings.__doc__}\n"]
            lines += _table(settings, f"{section}.")
    return "\n".join(lines)


def _table(settings: type[Settings], prefix: str) -> Iterator[str]:
    yield "| key | default | meaning |\n| --- | --- | --- |"
    for name, field in dotted_keys(settings, prefix):
        if name.endswith(".id"):
            continue
        value = field.get_default(call_default_factory=True)
        if field.is_required():
            default = "required"
        elif isinstance(value, Settings) and shape_of(field.annotation) is type(value):
            default = ""
        else:
            plain = json.dumps(to_jsonable_python(value, exclude_none=True))
            default = "`" + plain.replace('"', "") + "`"
        choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
        listed = f" One of {', '.join(f'`{choice}`' for choice in choices)}." if choices else ""
        yield f"| `{name}` | {default} | {field.description}{listed} |"
    yield ""


if __name__ == "__main__":
    print(reference(), end="")
