"""From a study's file to its cells, each with a checked config."""

import hashlib
import itertools
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, ValidationError

from mahrl.config import yaml_text
from mahrl.config.resolve import as_given, for_eval, resolve
from mahrl.config.schema import Config
from mahrl.config.sources import Layer, Source, locate, override_layer, read_layers, shipped
from mahrl.core.problems import first_problem
from mahrl.errors import InputError, SettingError, suggest
from mahrl.runs import format_1
from mahrl.schema import Count, Settings, Whole, expecting, key, plain
from mahrl.studies.folder import Cell
from mahrl.system.files import as_text

MOST_CELLS = 10_000
LONGEST_NAME = 80  # of a folder

Keys = Annotated[dict[str, Any], BeforeValidator(lambda value: {} if value is None else value)]
Seeds = Annotated[
    Count | Annotated[tuple[Whole, ...], Field(min_length=1)],
    expecting("a number of seeds, or a list of them"),
]


class StudySettings(Settings):
    base: str = key(..., "A shipped config's name, or a path relative to this file.")
    set: Keys = key({}, "Keys for every cell.")
    seeds: Seeds = key(5, "How many, from 1 up; or a list.")
    variants: dict[str, Keys] = key({}, "Each one's keys, by its name.")
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = key({}, "Values for each key.")
    worlds: dict[str, Keys] = key({}, "Changed worlds to score every cell in: domain keys by name.")


@dataclass(frozen=True)
class Design:
    name: str
    cells: list[tuple[Cell, Config]]  # the first seed of every condition leads
    worlds: dict[str, dict[str, Any]]  # dotted keys, each starting with "domain."


def read_design(
    source: Source, overrides: Iterable[str], began_in_format_1: bool = False
) -> Design:
    """Raises InputError if any cell could not run."""
    name, folder, study = _read(source)
    seeds = range(1, study.seeds + 1) if isinstance(study.seeds, int) else study.seeds
    variants = study.variants or {"base": {}}
    count = len(seeds) * len(variants) * math.prod(map(len, study.grid.values()))
    if count > MOST_CELLS:
        raise InputError(f"{name}: {count:,} cells are more than the limit of {MOST_CELLS:,}")

    def layer(where: str, keys: Mapping[str, Any]) -> Layer:
        return Layer.of(f"{name}: {where}", keys).anchored(folder)

    base = read_layers(study.base, folder, f"{name}: base: ")
    common, given = layer("set", study.set), override_layer(overrides)
    for varied, options in study.grid.items():
        _refuse_collisions(given, [(varied, value) for value in options], "the grid")
    for variant, keys in variants.items():
        _refuse_collisions(given, keys.items(), f"the variant {variant}")
    worlds = {world: _in_domain(keys) for world, keys in study.worlds.items()}
    conditions = []
    first_with: dict[str, tuple[str, list[Layer]]] = {}  # by resolved config
    for variant, keys in variants.items():
        for values in itertools.product(*study.grid.values()):
            point = dict(zip(study.grid, values, strict=True))
            label = Cell(variant, point, 0, "").label
            layers = [common, layer(f"variants.{variant}", keys), layer("grid", point), given]
            try:
                config = _checked(base, layers, worlds, name, began_in_format_1)
            except InputError as error:
                raise InputError(f"{error} (in {label})") from None
            conditions.append((variant, point, config))
            twin, its_layers = first_with.setdefault(repr(config.as_tree()), (label, layers))
            if its_layers is not layers:
                _refuse_erased_difference(base, its_layers, layers, f"{twin!r} and {label!r}")
    cells = []
    for seed, (variant, point, config) in itertools.product(seeds, conditions):
        cell = Cell(variant, point, seed, _folder(variant, point, seed))
        cells.append((cell, config.model_copy(update={"seed": seed})))
    _refuse_twins(name, [cell for cell, _ in cells])
    return Design(Path(name).stem, cells, worlds)


def _read(source: Source) -> tuple[str, Path, StudySettings]:
    if isinstance(source, Mapping):
        name, folder, document = "study", Path(), dict(source)
        yaml_text.check_size(document, name)
    else:
        file = locate(os.fspath(source), Path(), "", shipped("studies"), "study")
        name, folder, document = str(file), Path(str(file)).parent, yaml_text.read(file)
    if not isinstance(document, dict):
        raise InputError(f"{name}: should be a mapping with keys such as base, seeds and variants")
    keys = {str(each).lower(): value for each, value in document.items()}
    for unknown in keys.keys() - StudySettings.model_fields.keys():
        hint = suggest(unknown, StudySettings.model_fields)
        raise InputError(f"{name}: {unknown}: unknown key in a study; {hint}")
    if len(keys) < len(document):
        raise InputError(f"{name}: has one key twice, in different letter cases; keep one")
    try:
        given = plain({each: value for each, value in keys.items() if value is not None})
        return name, folder, StudySettings.model_validate(given)
    except (ValidationError, SettingError) as error:
        problem = first_problem(error)
        raise InputError(f"{name}: {problem.key}: {problem.reason}") from None


def _leaves(entries: Iterable[tuple[Any, Any]], prefix: str = "") -> Iterator[str]:
    """The dotted keys that some entries set."""
    for name, value in entries:
        if isinstance(value, Mapping) and value:
            yield from _leaves(value.items(), f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}"


def _refuse_collisions(given: Layer, entries: Iterable[tuple[str, Any]], owner: str) -> None:
    for overridden, theirs in itertools.product(_leaves(given.entries), _leaves(entries)):
        inner, outer = sorted((f"{overridden.lower()}.", f"{theirs.lower()}."), key=len)[::-1]
        if inner.startswith(outer):
            what = "it" if inner == outer else theirs
            raise InputError(
                f"override {overridden}: {owner} sets {what}, and labels its cells by it"
            )


def _refuse_erased_difference(
    base: list[Layer], first: list[Layer], second: list[Layer], labels: str
) -> None:
    """For two conditions with one config. Their layers end with the grid's and the overrides."""
    for depth in (-1, -2):
        if not (eraser := first[depth]).entries or eraser != second[depth]:
            continue
        with suppress(InputError):  # without those layers, they may not be whole configs
            one, other = (resolve([*base, *each[:depth]]).as_tree() for each in (first, second))
            if one != other:
                break
    else:
        return
    keys = ", ".join(name for name, _ in eraser.entries)
    raise InputError(f"{eraser.source} {keys}: makes {labels} one config under two labels")


def _in_domain(keys: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name if name.lower().partition(".")[0] == "domain" else f"domain.{name}": value
        for name, value in keys.items()
    }


def _checked(
    base: list[Layer],
    layers: list[Layer],
    worlds: dict[str, dict[str, Any]],
    name: str,
    began_in_format_1: bool,
) -> Config:
    for layer in layers:
        if any(each.lower() == "seed" for each, _ in layer.entries):
            raise InputError(f"{layer.source}: seed: a study's seeds are set by its key `seeds`")
    layers = [*base, *layers]
    if began_in_format_1:
        layers = [Layer.of(name, format_1.study_config(as_given(layers, inherits=False)))]
    config = resolve(layers)
    for world, keys in worlds.items():
        where = f"{name}: worlds.{world}"
        changes = Layer.of(where, keys).anchored(Path())
        changed = resolve([Layer.of(name, for_eval(config)), changes], training=False)
        if reason := config.method.misfit(changed.spec, config.spec, any_numbers=True):
            raise InputError(f"{where}: the team could not act in this world: {reason}")
    return config


def _folder(variant: str, point: dict[str, Any], seed: int) -> str:
    """It follows from the cell alone, so a study can grow without moving any."""
    settings = ",".join(f"{name}={as_text(value)}" for name, value in sorted(point.items()))
    return "/".join(["runs", _safe(variant), *([_safe(settings)] if point else []), f"seed_{seed}"])


def _safe(text: str) -> str:
    name = re.sub(r"^[.-]|[^\w.,=+-]", "_", text, flags=re.ASCII)[:LONGEST_NAME]
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()
    return name if name == text != "" else f"{name}_{digest[:8]}"


def _refuse_twins(name: str, cells: list[Cell]) -> None:
    seen: set[str] = set()
    for cell in cells:
        if cell.folder.lower() in seen:  # some file systems ignore case
            raise InputError(f"{name}: lists {cell.label}, seed {cell.seed} twice")
        seen.add(cell.folder.lower())
