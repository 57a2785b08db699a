"""From an id in Gymnasium's, PettingZoo's or VMAS's registry to a factory."""

import importlib
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import pettingzoo

from mahrl.errors import SettingError, refuse_unknown, suggest
from mahrl.system import plugins

VMAS_STEPS = 100  # its scenarios have no limit of their own, and this is BenchMARL's usual one

# Environments that register only when their package is imported, by how their names start.
_MODULES = {
    "mpe/": "mpe2",
    "foraging-": "lbforaging",
    "rware-": "rware",
    "minigrid-": "minigrid",
    "babyai-": "minigrid",
    "ale/": "ale_py",
}


class Factory(NamedTuple):
    own: Callable[..., Any]  # whose parameters are the env's keys
    make: Callable[..., Any]  # which adds what the registry holds


def _registered(name: str) -> str:
    """The name, less the module that comes before it. It imports the one that registers it."""
    module, _, name = name.rpartition(":")
    if module:
        plugins.import_module(module)
    for start in filter(name.lower().startswith, () if module else _MODULES):
        importlib.import_module(_MODULES[start])
    return name


def from_gymnasium(name: str, keys: dict[str, Any], most_steps: int | None, envs: int) -> Factory:
    name, known = _registered(name), gymnasium.registry
    name = next((each for each in known if each.lower() == name.lower()), name)
    refuse_unknown(name, known, "id", f"Gymnasium has no {name!r}")
    creator: Any = known[name].entry_point or known[name].vector_entry_point
    if isinstance(creator, str):
        creator = gymnasium.envs.registration.load_env_creator(creator)
    asked = {"num_envs", "vectorization_mode"} & keys.keys() - {*plugins.parameters(creator)}
    if known[name].entry_point and not asked:
        check_keys(creator, known[name].kwargs | keys)
        # Its checker only warns, and of things that the adapter checks too.
        limits = {"max_episode_steps": most_steps, "disable_env_checker": True}
        # `make` keeps that key for a wrapper, which could not lengthen an env's own limit.
        own = with_own_keys(
            creator, {}, max_episode_steps=keys.get("max_episode_steps", most_steps)
        )
        spec = replace(known[name], kwargs=known[name].kwargs | own) if own else name
        return Factory(creator, partial(gymnasium.make, spec, **limits))  # type: ignore[arg-type]
    size = {"num_envs": envs} if "num_envs" in plugins.parameters(creator) else {}
    check_keys(creator, size | known[name].kwargs | {k: keys[k] for k in keys.keys() - asked})
    limit: Any = {"max_episode_steps": most_steps} if most_steps else {}
    return Factory(creator, partial(gymnasium.make_vec, name, num_envs=envs, **limit))


def from_pettingzoo(name: str) -> Factory:
    name = _registered(name)
    for form in ("parallel", "aec"):
        try:
            make = partial(pettingzoo.make, form, pettingzoo.spec(form, name))
        except pettingzoo.env_registry.exceptions.PettingZooRegistryError:
            continue
        return Factory(make, make)
    raise SettingError(
        "id", f"PettingZoo has no {name!r}; {suggest(name, pettingzoo.aec_registry)}"
    )


def from_vmas(name: str, most_steps: int | None, envs: int) -> Factory:
    import vmas

    files = (Path(vmas.__file__).parent / "scenarios").rglob("[!_]*.py")
    refuse_unknown(name.lower(), sorted(each.stem for each in files), "id", f"VMAS has no {name!r}")

    def make(**keys: Any) -> Any:
        given = {"num_envs": envs, "max_steps": most_steps or VMAS_STEPS} | keys
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "Scenario kwargs")
            try:
                return vmas.make_env(name.lower(), **given)
            except UserWarning as unused:
                stray = next((key for key in keys if repr(key) in str(unused)), "id")
                raise SettingError(stray, f"unknown key; VMAS's {name} does not use it") from None

    return Factory(vmas.make_env, make)


def with_own_keys(factory: Callable[..., Any], keys: dict[str, Any], **ours: Any) -> dict[str, Any]:
    """The keys, after those of `ours` that the factory names."""
    named = plugins.parameters(factory)
    return {name: value for name, value in ours.items() if value and name in named} | keys


def check_keys(factory: Callable[..., Any], keys: dict[str, Any]) -> None:
    parameters = plugins.parameters(factory).values()
    named = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    names = [parameter.name for parameter in named]
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        for key in keys.keys() - names:
            raise SettingError(key, f"unknown key; {suggest(key, [*names, 'max_episode_steps'])}")
    for parameter in named:
        if parameter.default is parameter.empty and parameter.name not in keys:
            raise SettingError(parameter.name, "is required")
