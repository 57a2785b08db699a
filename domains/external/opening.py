"""From a domain's id and keys to a PettingZoo `ParallelEnv`."""

import copy
import importlib
import inspect
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
import pettingzoo
from pettingzoo.utils import BaseParallelWrapper
from pettingzoo.utils.conversions import aec_to_parallel

from mahrl import registry
from mahrl.domains.base import DomainSettings
from mahrl.domains.external.interface import from_reset, from_step, step_limit
from mahrl.domains.external.switches import with_switches
from mahrl.domains.parallel_env import DomainEnv
from mahrl.errors import SettingError, refuse_unknown, suggest
from mahrl.system import plugins

AGENT = "agent_0"

Factory = Callable[..., Any]

# Families of environments that register with PettingZoo only when their package is imported.
_FAMILY_PACKAGES = {"mpe": "mpe2"}
# Some envs import a module, or read a file, that one of their keys names.
_NAME_OR_PATH = re.compile(r"[:/\\]|\.[^\W\d]")


class SingleAgent(pettingzoo.ParallelEnv):  # type: ignore[misc]
    """A Gymnasium env, whose one agent is `agent_0`."""

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        self.env, self.metadata, self.render_mode = env, env.metadata, env.render_mode
        self.possible_agents = [AGENT]
        self.agents: list[str] = []
        self.max_cycles = step_limit(env)
        for hook in filter(env.has_wrapper_attr, ("snapshot", "get_keys_to_action")):
            setattr(self, hook, env.get_wrapper_attr(hook))
        if env.has_wrapper_attr("restore"):
            self.restore = self._restore

    def _restore(self, snapshot: bytes) -> None:
        self.env.get_wrapper_attr("restore")(snapshot)
        self.agents = [AGENT]

    def observation_space(self, agent: str) -> gymnasium.Space[Any]:
        return self.env.observation_space

    def action_space(self, agent: str) -> gymnasium.Space[Any]:
        return self.env.action_space

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        observation, info = from_reset(self.env, seed, options)
        self.agents = [AGENT]
        return {AGENT: observation}, {AGENT: info}

    def step(self, actions: dict[str, Any]) -> Any:
        seen, reward, terminated, truncated, info = from_step(self.env, actions[AGENT])
        if terminated or truncated:
            self.agents = []
        return (
            {AGENT: seen},
            {AGENT: reward},
            {AGENT: terminated},
            {AGENT: truncated},
            {AGENT: info},
        )

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()


class StepLimit(BaseParallelWrapper):  # type: ignore[misc]
    """Truncates episodes for a user's own loop, as the adapter does in a run."""

    def __init__(self, env: pettingzoo.ParallelEnv, most_steps: int) -> None:
        super().__init__(env)
        self._most_steps = self._steps_left = most_steps

    @property
    def agents(self) -> list[Any]:
        return self.env.agents if self._steps_left else []

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._steps_left = self._most_steps
        return self.env.reset(seed=seed, options=options)

    def step(self, actions: dict[Any, Any]) -> Any:
        observations, rewards, terminated, truncated, infos = self.env.step(actions)
        self._steps_left -= 1
        if not self._steps_left:
            truncated = {**truncated, **dict.fromkeys(self.env.agents, True)}
        return observations, rewards, terminated, truncated, infos


def open_env(
    name: str, typed: dict[str, Any], verbatim: dict[str, Any], most_steps: int | None
) -> pettingzoo.ParallelEnv:
    """SettingError names the key at fault. Errors in the env's own code pass through.

    Among the `typed` keys, a word such as `no` becomes a bool where the env wants one.
    """
    family, _, rest = name.partition(":")
    keys = copy.deepcopy(typed | verbatim)  # an env may change what it is given
    for key, value in keys.items() if family in registry.FAMILIES else ():
        if _NAME_OR_PATH.search(repr(value).replace("': ", "")):
            plugins.permit(f"what could be a module or a file: {key}")
    if family == "gymnasium":
        factory, make = _from_gymnasium(rest, keys, most_steps)
    elif family == "pettingzoo":
        factory = make = _from_pettingzoo(rest)
    else:
        factory = make = registry.find("domain", name)
        if isinstance(factory, type) and issubclass(factory, DomainSettings):
            render_mode = keys.pop("render_mode", None)
            return DomainEnv(factory(id=name, **keys), render_mode)
        if not callable(factory):
            kind = type(factory).__name__
            raise SettingError("id", f"{name} is a {kind}, not a function or class")
        if most_steps and "max_episode_steps" in inspect.signature(factory).parameters:
            keys["max_episode_steps"] = most_steps
        _check_keys(factory, keys)
    return _as_parallel(make(**with_switches(keys, typed.keys() - verbatim.keys(), factory, make)))


def _from_gymnasium(
    name: str, keys: dict[str, Any], most_steps: int | None
) -> tuple[Factory, Factory]:
    """The env's own factory, and the one that adds its registered keys and wrappers."""
    module, _, name = name.rpartition(":")
    if module:
        plugins.import_module(module)
    known = gymnasium.registry
    name = next((each for each in known if each.lower() == name.lower()), name)
    refuse_unknown(name, known, "id", f"Gymnasium has no {name!r}")
    creator: Any = known[name].entry_point
    if isinstance(creator, str):
        creator = gymnasium.envs.registration.load_env_creator(creator)
    _check_keys(creator, known[name].kwargs | keys)
    # Its checker only warns, and of things that the adapter checks too.
    limited = partial(gymnasium.make, name, max_episode_steps=most_steps, disable_env_checker=True)
    return creator, limited


def _from_pettingzoo(name: str) -> Factory:
    module, _, name = name.rpartition(":")
    if module:
        plugins.import_module(module)
    elif package := _FAMILY_PACKAGES.get(name.lower().partition("/")[0]):
        try:
            importlib.import_module(package)
        except ModuleNotFoundError:
            raise SettingError("id", f"{name} needs a package: pip install {package}") from None
    for form in ("parallel", "aec"):
        try:
            spec = pettingzoo.spec(form, name)
        except pettingzoo.env_registry.exceptions.PettingZooRegistryError:
            continue
        return partial(pettingzoo.make, form, spec)
    raise SettingError(
        "id", f"PettingZoo has no {name!r}; {suggest(name, pettingzoo.aec_registry)}"
    )


def _check_keys(factory: Factory | None, keys: dict[str, Any]) -> None:
    parameters = inspect.signature(factory).parameters.values() if factory else ()
    named = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    names = [parameter.name for parameter in named]
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        for key in keys.keys() - names:
            raise SettingError(key, f"unknown key; {suggest(key, [*names, 'max_episode_steps'])}")
    for parameter in named:
        if parameter.default is parameter.empty and parameter.name not in keys:
            raise SettingError(parameter.name, "is required")


def _as_parallel(env: Any) -> pettingzoo.ParallelEnv:
    if isinstance(env, gymnasium.Env):
        return SingleAgent(env)
    if isinstance(env, pettingzoo.AECEnv):
        try:
            return aec_to_parallel(env)
        except AssertionError:
            raise SettingError(
                "id",
                "PettingZoo cannot convert this turn-based env. It can if the world changes only "
                "after all agents have moved, and its metadata has is_parallelizable: True",
            ) from None
    if not isinstance(env, pettingzoo.ParallelEnv):
        kind = type(env).__name__
        reason = f"gave a {kind}, not a PettingZoo or Gymnasium environment"
        if any(each.__module__.startswith("gym.") for each in type(env).__mro__):
            reason += ". It is written for the old `gym`; the package shimmy converts those"
        raise SettingError("id", reason)
    return env
