"""The domains and methods that a config can name. Each is imported only when it is named."""

import pkgutil
from typing import Any

from mahrl.errors import SettingError, suggest
from mahrl.schema import Settings

CATALOGUE = {
    "domain": {
        "rover": "mahrl.domains.rover.settings:RoverSettings",
    },
    "method": {
        "hierarchical": "mahrl.methods.hierarchical:Hierarchical",
        "ccea": "mahrl.methods.ccea:CCEA",
        "random": "mahrl.methods.baselines:Random",
        "scripted": "mahrl.methods.baselines:Scripted",
    },
}


def canonical_id(section: str, name: Any) -> str:
    known = CATALOGUE[section]
    if name is None:
        raise SettingError("id", f"is required; choose from {', '.join(known)}")
    if not isinstance(name, str) or name.lower() not in known:
        raise SettingError("id", f"unknown {section} {name!r}; {suggest(name, known)}")
    return name.lower()


def settings_class(section: str, name: Any) -> type[Settings]:
    """The keys of the domain or method called `name`."""
    found: type[Settings] = pkgutil.resolve_name(CATALOGUE[section][canonical_id(section, name)])
    return found
