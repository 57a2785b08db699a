"""YAML 1.2 in and out, within limits that keep a hostile or broken file cheap to refuse."""

import io
from importlib.resources.abc import Traversable
from itertools import chain
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node

from mahrl.errors import InputError

MOST_BYTES = 2**20
MOST_DEPTH = 32
MOST_VALUES = 200_000  # with every alias written out


def read(file: Traversable) -> Any:
    try:
        with file.open("rb") as stream:
            data = stream.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"{file}: cannot be read: {error.strerror}") from None
    return parse(data, str(file))


def parse(text: bytes | str, source: str) -> Any:
    if len(text) > MOST_BYTES:
        raise InputError(f"{source}: is larger than the limit of {MOST_BYTES:,} bytes")
    data = text if isinstance(text, bytes) else text.encode(errors="replace")
    if data.count(b",") + data.count(b"- ") > MOST_VALUES:  # parsing them all would take seconds
        raise InputError(f"{source}: holds more than {MOST_VALUES:,} values")
    yaml = YAML(typ="safe", pure=True)
    yaml.max_depth, build = MOST_DEPTH, yaml.constructor.construct_document

    def checked(root: Node) -> Any:
        check_size(root, source)  # before merge keys copy what their aliases stand for
        return build(root)

    yaml.constructor.construct_document = checked
    try:
        return yaml.load(text)
    except InputError:
        raise
    except MaxDepthExceededError:
        raise InputError(f"{source}: nests deeper than the limit of {MOST_DEPTH}") from None
    except MarkedYAMLError as error:
        raise InputError(f"{source}: {_explain(error)}") from None
    except (YAMLError, ValueError, TypeError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"{source}: is not YAML in UTF-8 or UTF-16: {reason}") from None


def _explain(error: MarkedYAMLError) -> str:
    problem = str(error.problem)
    if isinstance(error, DuplicateKeyError):
        problem = problem.removeprefix("found ").partition(" with value")[0] + "; keep one"
    elif "'\\t'" in problem:
        problem = "has a tab; YAML indents with spaces"
    elif "mapping values are not allowed" in problem:
        problem += "; check the indent, and that every colon up to here has a plain space after it"
    elif error.context:
        problem = f"{error.context}, {problem}"
    return f"line {error.problem_mark.line + 1}: {problem}" if error.problem_mark else problem


def check_size(document: Any, source: str) -> None:
    """Of values or of YAML's nodes. Aliases can make a short text stand for an endless document."""
    level, count, letters = [document], 0, 0
    for _ in range(MOST_DEPTH + 1):
        below: list[Any] = []
        for each in level:
            value = each.value if isinstance(each, Node) else each
            if isinstance(each, MappingNode):
                below += chain.from_iterable(value)
            elif isinstance(value, dict | list | tuple):
                below += value.values() if isinstance(value, dict) else value
            letters += len(value) if isinstance(value, str) else 0
            if count + len(below) > MOST_VALUES:
                raise InputError(f"{source}: holds more than {MOST_VALUES:,} values")
            if letters > MOST_BYTES:
                raise InputError(f"{source}: holds more than {MOST_BYTES:,} bytes of text")
        level, count = below, count + len(below)
    if level:
        raise InputError(f"{source}: nests deeper than the limit of {MOST_DEPTH}")


def dump(document: Any) -> str:
    yaml, text = YAML(pure=True), io.StringIO()
    yaml.representer.add_representer(
        list, lambda writer, items: writer.represent_sequence("tag:yaml.org,2002:seq", items, True)
    )
    yaml.dump(document, text)
    if len(text.getvalue().encode()) > MOST_BYTES:
        raise InputError(f"config: written out, it passes the limit of {MOST_BYTES:,} bytes")
    return text.getvalue()
