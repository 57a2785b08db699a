"""The domains and methods that a config can name. Each is imported only when it is named."""

import pkgutil
from importlib import metadata
from typing import Any

from mahrl import plugins
from mahrl.domains.base import DomainSettings
from mahrl.domains.external.settings import ExternalSettings
from mahrl.errors import InputError, SettingError, nearest, suggest
from mahrl.schema import Settings
from mahrl.spec import Spec

CATALOGUE = {
    "domain": {
        "rover": "mahrl.domains.rover.settings:RoverSettings",
        "docking": "mahrl.domains.docking.settings:DockingSettings",
    },
    "method": {
        "hierarchical": "mahrl.methods.hierarchical:Hierarchical",
        "ccea": "mahrl.methods.ccea:CCEA",
        "ppo": "mahrl.methods.on_policy:PPO",
        "a2c": "mahrl.methods.on_policy:A2C",
        "a3c": "mahrl.methods.on_policy:A3C",
        "dqn": "mahrl.methods.off_policy:DQN",
        "ddpg": "mahrl.methods.off_policy:DDPG",
        "td3": "mahrl.methods.off_policy:TD3",
        "sac": "mahrl.methods.off_policy:SAC",
        "d4pg": "mahrl.methods.off_policy:D4PG",
        "random": "mahrl.methods.baselines:Random",
        "scripted": "mahrl.methods.baselines:Scripted",
    },
}
FAMILIES = ("gymnasium", "pettingzoo")  # prefixes for those libraries' own registries


def installed_domains() -> dict[str, metadata.EntryPoint]:
    return {point.name: point for point in metadata.entry_points(group="mahrl.domains")}


def canonical_id(section: str, name: Any) -> str:
    known = list(CATALOGUE[section])
    if isinstance(name, str) and name.lower() in known:
        return name.lower()
    if section == "domain":
        family, colon, rest = str(name).partition(":")
        if colon and isinstance(name, str):
            return f"{family.lower()}:{rest}" if family.lower() in FAMILIES else name
        known += installed_domains()
    if name is None:
        raise SettingError("id", f"is required; choose from {', '.join(known)}")
    if match := next((each for each in known if each.lower() == str(name).lower()), None):
        return match
    hint = suggest(name, known)
    if section == "domain" and not nearest(name, known):
        hint += ", or write gymnasium:NAME, pettingzoo:NAME or my_file.py:factory"
    raise SettingError("id", f"unknown {section} {name!r}; {hint}")


def find(section: str, name: str) -> Any:
    """The settings class or the factory behind a canonical id."""
    if name in CATALOGUE[section]:
        return pkgutil.resolve_name(CATALOGUE[section][name])
    try:
        if ":" in name:
            return plugins.load(name)
        with plugins.importing(name):
            return installed_domains()[name].load()
    except InputError as error:
        raise SettingError("id", str(error)) from None


def settings_class(section: str, name: Any) -> type[Settings]:
    """The keys of the domain or method called `name`."""
    name = canonical_id(section, name)
    found = None if name.partition(":")[0] in FAMILIES else find(section, name)
    if section == "method" or (isinstance(found, type) and issubclass(found, DomainSettings)):
        return found  # type: ignore[return-value]
    return ExternalSettings


def methods_for(spec: Spec) -> list[str]:
    """The methods that can train on a domain."""
    return [name for name in CATALOGUE["method"] if not find("method", name).objection(spec)]
