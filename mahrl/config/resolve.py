"""From layers to a checked config."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from pydantic import ValidationError

from mahrl import registry
from mahrl.config import limits
from mahrl.config.merge import Merged
from mahrl.config.schema import Config
from mahrl.config.sources import Layer
from mahrl.core.problems import first_problem
from mahrl.domains.base import DomainSettings
from mahrl.errors import InputError, SettingError
from mahrl.schema import plain
from mahrl.system.deadline import deadline


def resolve(layers: Sequence[Layer], *, training: bool = True) -> Config:
    """Raises InputError, naming the layer and the key, for anything that could not run."""
    with _blaming(merged := Merged(layers)):
        config = _suited(_validated(merged))
        check(config, training)
    return config


def as_given(layers: Sequence[Layer], inherits: bool) -> Config:
    """With no default that follows from the domain, and no check that it could run."""
    with _blaming(merged := Merged(layers, inherits)):
        return _validated(merged)


@contextmanager
def _blaming(merged: Merged) -> Iterator[None]:
    try:
        yield
    except (ValidationError, SettingError) as error:
        raise merged.error(first_problem(error)) from None


def _validated(merged: Merged) -> Config:
    tree = {"domain": {}, "method": {}} | plain(merged.tree)
    for section, defaults in getattr(merged.classes.get(("domain",)), "DEFAULTS", {}).items():
        if isinstance(tree.setdefault(section, {}), dict):
            tree[section] = defaults | tree[section]
    config = Config.model_validate(tree)
    if config.test.domain:
        config._test_world = test_world(config)
    return config


def _suited(config: Config) -> Config:
    with deadline(config.worker_timeout):
        spec = config.spec
    with _under("method"):
        try:
            method = config.method.suited_to(config.domain, spec, config.budget.frames)
        except ValidationError as error:
            raise first_problem(error) from None
    return config.model_copy(update={"method": method})


def check(config: Config, training: bool) -> None:
    """Raises SettingError if the keys do not suit the domain or the machine."""
    with deadline(config.worker_timeout):  # a plugin's spec comes from running it
        _check_fit(config, training)
    limits.check_memory(config, training)
    if training:
        limits.check_budget(config)


def _check_fit(config: Config, training: bool) -> None:
    spec, method = config.spec, config.method
    with _under("method"):
        divided = method.divided(spec) if training else []
    for keys, own in divided:
        whose = "" if own is spec else f" (in the keys of {own.agents[0]})"
        if objection := keys.objection(own):
            others = ", ".join(registry.methods_for(own))
            reason = f"{method.id} {objection}. Methods that can run here: {others}"
            raise SettingError("method.id", reason)
        for where, section in reversed(list(keys.walk("method"))):
            with _under(where, whose):
                section.check_fit(own)
    if training:
        method.check_domain(config.worlds["train"])
        if config.play == "sampled" and not method.policy(spec).is_stochastic:
            raise SettingError("play", f"{method.id} learns no distribution to sample from")
    with _under("test"):
        misfit = method.misfit(config.worlds["test"].spec(), spec)
    if misfit:
        raise SettingError("test.domain", f"the team could not act in this world: {misfit}")


@contextmanager
def _under(section: str, remark: str = "") -> Iterator[None]:
    try:
        yield
    except SettingError as problem:
        raise SettingError(
            f"{section}.{problem.key}".rstrip("."), problem.reason + remark
        ) from None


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
    base = Layer.of("test", {"domain": config.domain.model_dump()})
    try:
        return resolve_domain([base, Layer.of("test", changes)])
    except InputError as error:
        key, _, reason = str(error).removeprefix("test: ").partition(": ")
        raise SettingError(f"test.{key}", reason) from None


def for_eval(config: Config) -> dict[str, Any]:
    """Its keys, with the test world as the only one."""
    tree = config.as_tree() | {"domain": test_world(config).as_tree()}
    tree["test"]["domain"] = {}
    return tree
