"""The parts that a config can name. Each is imported only when it is named."""

import pkgutil
from importlib import metadata
from inspect import isabstract
from typing import TYPE_CHECKING, Any

from mahrl.core.spec import Spec
from mahrl.errors import InputError, SettingError, nearest, suggest
from mahrl.system import plugins

if TYPE_CHECKING:
    from mahrl.schema import Part

# What a user's own part must derive from.
BASES = {
    "domain": "mahrl.domains.base:DomainSettings",
    "method": "mahrl.methods.base:Method",
    "selector": "mahrl.methods.selectors:Selector",
    "network": "mahrl.networks.settings:Architecture",
    "variation": "mahrl.populations.variation:Variation",
    "formation": "mahrl.populations.formation:Formation",
    "credit": "mahrl.populations.credit:Credit",
}
CATALOGUE = {
    "domain": {
        "rover": "mahrl.domains.rover.settings:RoverSettings",
        "docking": "mahrl.domains.docking.settings:DockingSettings",
        "key_door": "mahrl.domains.key_door.settings:KeyDoorSettings",
        "life": "mahrl.domains.life.settings:LifeSettings",
        "power_puzzle": "mahrl.domains.power_puzzle.settings:PowerPuzzleSettings",
        "foraging": "mahrl.domains.foraging.settings:ForagingSettings",
        "warehouse": "mahrl.domains.warehouse.settings:WarehouseSettings",
        "particles": "mahrl.domains.particles.settings:ParticlesSettings",
        "atari": "mahrl.domains.atari.settings:AtariSettings",
    },
    "method": {
        "hierarchical": "mahrl.methods.hierarchical:Hierarchical",
        "ccea": "mahrl.methods.ccea:CCEA",
        "merl": "mahrl.methods.merl:MERL",
        "mappo": "mahrl.learners.on_policy.ppo:MAPPO",
        "matd3": "mahrl.learners.off_policy.td3:MATD3",
        "maddpg": "mahrl.learners.off_policy.ddpg:MADDPG",
        "qmix": "mahrl.learners.value_decomposition.qmix:QMIX",
        "vdn": "mahrl.learners.value_decomposition.vdn:VDN",
        "ppo": "mahrl.learners.on_policy.ppo:PPO",
        "a2c": "mahrl.learners.on_policy.a2c:A2C",
        "a3c": "mahrl.learners.on_policy.a3c:A3C",
        "acktr": "mahrl.learners.on_policy.acktr:ACKTR",
        "clone": "mahrl.learners.imitation.clone:Clone",
        "dqn": "mahrl.learners.off_policy.dqn:DQN",
        "ddpg": "mahrl.learners.off_policy.ddpg:DDPG",
        "td3": "mahrl.learners.off_policy.td3:TD3",
        "sac": "mahrl.learners.off_policy.sac:SAC",
        "d4pg": "mahrl.learners.off_policy.d4pg:D4PG",
        "random": "mahrl.methods.baselines:Random",
        "scripted": "mahrl.methods.baselines:Scripted",
    },
    "selector": {
        "auto": "mahrl.methods.selectors:Automatic",
        "ppo": "mahrl.methods.selectors:Proximal",
        "evolved": "mahrl.methods.selectors:Evolved",
        "dqn": "mahrl.methods.selectors:Learned",
        "both": "mahrl.methods.selectors:Both",
        "random": "mahrl.methods.selectors:RandomSelector",
    },
    "network": {
        "dense": "mahrl.networks.settings:DenseSettings",
        "gru": "mahrl.networks.settings:GRUSettings",
        "lstm": "mahrl.networks.settings:LSTMSettings",
        "fully_convolutional": "mahrl.networks.map_settings:FullyConvolutionalSettings",
        "fractal": "mahrl.networks.map_settings:FractalSettings",
    },
    "variation": {"ssne": "mahrl.populations.variation:SSNE"},
    "formation": {
        "shuffled": "mahrl.populations.formation:Shuffled",
        "champions": "mahrl.populations.formation:WithChampions",
        "hall_of_fame": "mahrl.populations.formation:WithTheFamous",
    },
    "credit": {
        "g": "mahrl.populations.credit:TeamReturn",
        "d": "mahrl.populations.credit:Difference",
        "d++": "mahrl.populations.credit:DifferencePlusPlus",
        "fitness_critic": "mahrl.methods.fitness_critic:FitnessCritic",
    },
}
FAMILIES = ("gymnasium", "pettingzoo", "vmas")  # prefixes for those libraries' own registries

_EXTERNAL = "mahrl.domains.external.settings:ExternalSettings"


def installed(kind: str, select: Any = metadata.entry_points) -> dict[str, metadata.EntryPoint]:
    return {point.name: point for point in select(group=f"mahrl.{kind}s")}


def canonical_id(kind: str, name: Any) -> str:
    known = list(CATALOGUE[kind])
    if isinstance(name, str) and name.lower() in known:
        return name.lower()
    if isinstance(name, str) and ":" in name:
        family, _, rest = name.partition(":")
        return f"{family.lower()}:{rest}" if family.lower() in FAMILIES else name
    known += installed(kind)
    if name is None:
        raise SettingError("id", f"is required; choose from {', '.join(known)}")
    if match := next((each for each in known if each.lower() == str(name).lower()), None):
        return match
    hint = suggest(name, known)
    if not nearest(name, known):
        others = "gymnasium:NAME, pettingzoo:NAME, vmas:NAME or my_file.py:factory"
        hint += f", or write {others if kind == 'domain' else 'my_file.py:name'}"
    raise SettingError("id", f"unknown {kind} {name!r}; {hint}")


def find(kind: str, name: str) -> Any:
    """The settings class or the factory behind a canonical id."""
    if name in CATALOGUE[kind]:
        return pkgutil.resolve_name(CATALOGUE[kind][name])
    try:
        if ":" in name:
            return plugins.load(name)
        point = installed(kind)[name]
        plugins.import_module(point.module)
        with plugins.importing(name):
            return point.load()
    except InputError as error:
        raise SettingError("id", str(error)) from None


def place_of(name: str) -> str | None:
    """The file or module that an id has mahrl import, if it is not one of mahrl's own."""
    family, _, rest = name.partition(":")
    if rest:
        return (rest if family in FAMILIES else name).rpartition(":")[0] or None
    if any(name in names for names in CATALOGUE.values()):
        return None
    points = (installed(kind).get(name) for kind in CATALOGUE)
    return next((point.module for point in points if point), None)


def settings_class(kind: str, name: Any) -> type[Part]:
    """The keys of the part called `name`."""
    name = canonical_id(kind, name)
    is_family = kind == "domain" and name.partition(":")[0] in FAMILIES
    found: Any = None if is_family else find(kind, name)
    if not (isinstance(found, type) and issubclass(found, pkgutil.resolve_name(BASES[kind]))):
        if kind != "domain":
            base = BASES[kind].replace(":", ".")
            raise SettingError("id", f"{name} should be a subclass of {base}")
        found = pkgutil.resolve_name(_EXTERNAL)
    if isabstract(found):
        missing = ", ".join(sorted(found.__abstractmethods__))
        raise SettingError("id", f"{name} must define {missing}")
    return found  # type: ignore[no-any-return]


def methods_for(spec: Spec) -> list[str]:
    """The methods that can train on a domain."""
    return [name for name in CATALOGUE["method"] if not find("method", name).objection(spec)]
