"""From layers to a checked config."""

from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError

from mahrl import registry
from mahrl.config import limits
from mahrl.config.merge import Merged
from mahrl.config.schema import Config
from mahrl.config.sources import Layer
from mahrl.domains.base import DomainSettings
from mahrl.errors import InputError, SettingError
from mahrl.problems import first_problem


def resolve(layers: Sequence[Layer], *, training: bool = True) -> Config:
    """Raises InputError, naming the layer and the key, for anything that could not run."""
    merged = Merged(layers)
    try:
        config = Config.model_validate({"domain": {}, "method": {}} | merged.tree)
        world = test_world(config)
        if reason := world.spec().mismatch(config.spec):
            raise SettingError("test.domain", f"the team could not act in this world: {reason}")
        limits.check_memory(config, world, training)
        if training:
            limits.check_budget(config)
    except ValidationError as error:
        raise merged.error(first_problem(error)) from None
    except SettingError as problem:
        raise merged.error(problem) from None
    return config


def resolve_domain(layers: Sequence[Layer]) -> DomainSettings:
    """The `domain` section alone."""
    merged = Merged(layers)
    values = merged.tree["domain"]
    try:
        domain: Any = registry.settings_class("domain", values["id"]).model_validate(values)
    except ValidationError as error:
        problem = first_problem(error)
        raise merged.error(SettingError(f"domain.{problem.key}", problem.reason)) from None
    return domain  # type: ignore[no-any-return]


def test_world(config: Config) -> DomainSettings:
    """The training world under the changes in `test.domain`."""
    if not config.test.domain:
        return config.domain
    changes = {f"domain.{key}": value for key, value in config.test.domain.items()}
    base = Layer.of("test", {"domain": config.domain.model_dump(mode="json")})
    try:
        return resolve_domain([base, Layer.of("test", changes)])
    except InputError as error:
        key, _, reason = str(error).removeprefix("test: ").partition(": ")
        raise SettingError(f"test.{key}", reason) from None
