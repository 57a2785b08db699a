"""From a domain's id and keys to a PettingZoo `ParallelEnv`."""

import copy
import re
from functools import partial
from typing import TYPE_CHECKING, Any

import gymnasium
import pettingzoo
from pettingzoo.utils.conversions import aec_to_parallel

from mahrl import registry
from mahrl.domains.base import DomainSettings
from mahrl.domains.external import libraries
from mahrl.domains.external.batches import GymnasiumBatch, VMASBatch
from mahrl.domains.external.conversions import SingleAgent, TakingTurns, TupleOfAgents
from mahrl.domains.external.interface import NORMALISERS
from mahrl.domains.external.libraries import Factory, check_keys, with_own_keys
from mahrl.domains.external.switches import with_switches
from mahrl.domains.external.wrappers import Observing, text_parts
from mahrl.domains.parallel_env import DomainEnv
from mahrl.errors import InputError, SettingError, with_traceback
from mahrl.system import plugins

if TYPE_CHECKING:
    from mahrl.domains.external.settings import ExternalSettings

# Some envs import a module, or read a file, that one of their keys names.
_NAME_OR_PATH = re.compile(r"[:/\\]|\.[^\W\d]")


def open_env(settings: ExternalSettings, envs: int) -> pettingzoo.ParallelEnv:
    """SettingError names the key at fault. Errors in the env's own code pass through.

    An env that steps several episodes at once is asked for `envs` of them.
    """
    env = _made(settings, envs)
    for number, wrapper in enumerate(settings.wrappers):
        try:
            env = _wrapped(env, {"id": wrapper} if isinstance(wrapper, str) else dict(wrapper))
        except SettingError as problem:
            raise SettingError(f"wrappers.{number}.{problem.key}", problem.reason) from None
        except Exception as error:
            raise SettingError(f"wrappers.{number}", f"raised {with_traceback(error)}") from None
    env = _as_parallel(env)
    return Observing(env, settings.observe) if settings.observe or text_parts(env) else env


def _made(settings: ExternalSettings, envs: int) -> Any:
    """Among the keys that were typed, a word such as `no` becomes a bool where one is wanted."""
    name, typed, most_steps = settings.id, settings.model_extra or {}, settings.max_episode_steps
    family, _, rest = name.partition(":")
    keys = copy.deepcopy(typed | settings.kwargs)  # an env may change what it is given
    for key, value in keys.items() if family in registry.FAMILIES else ():
        if _NAME_OR_PATH.search(repr(value).replace("': ", "")):
            plugins.permit(f"what could be a module or a file: {key}")
    if family == "gymnasium":
        factory = libraries.from_gymnasium(rest, keys, most_steps, envs)
    elif family == "pettingzoo":
        factory = libraries.from_pettingzoo(rest)
    elif family == "vmas":
        factory = libraries.from_vmas(rest, most_steps, envs)
    else:
        found = registry.find("domain", name)
        if isinstance(found, type) and issubclass(found, DomainSettings):
            render_mode = keys.pop("render_mode", None)
            return DomainEnv(found(id=name, **keys), render_mode)
        if not callable(found):
            raise SettingError("id", f"{name} is a {type(found).__name__}, not a function or class")
        keys = with_own_keys(found, keys, max_episode_steps=most_steps, num_envs=envs)
        check_keys(found, keys)
        factory = Factory(found, found)
    return factory.make(**with_switches(keys, typed.keys() - settings.kwargs.keys(), *factory))


def _wrapped(env: Any, keys: dict[str, Any]) -> Any:
    name = keys.pop(next((each for each in keys if each.lower() == "id"), "id"), None)
    if not isinstance(name, str):
        raise SettingError("id", "is required: a name such as FlattenObservation or my.py:Wrapper")
    if name.endswith(NORMALISERS):
        reason = "each copy of the env would have statistics of its own, and no team would keep "
        reason += "them; use method.normalise_observations and normalise_rewards, as by default"
        raise SettingError("id", reason)
    module = "gymnasium.wrappers" + ".vector" * isinstance(env, gymnasium.vector.VectorEnv)
    try:
        wrapper = plugins.load(name if ":" in name else f"{module}:{name}")
    except InputError as error:
        raise SettingError("id", str(error)) from None
    if not callable(wrapper):
        raise SettingError("id", f"{name} is a {type(wrapper).__name__}, not a function or class")
    check_keys(wrap := partial(wrapper, env), keys)
    return wrap(**with_switches(copy.deepcopy(keys), keys.keys(), wrap, wrap))


def _as_parallel(env: Any) -> pettingzoo.ParallelEnv:
    modules = [each.__module__ for each in type(env).__mro__]
    if isinstance(env, gymnasium.Env):
        return TupleOfAgents(env) if TupleOfAgents.suits(env) else SingleAgent(env)
    if isinstance(env, gymnasium.vector.VectorEnv):
        return GymnasiumBatch(env)
    if "vmas.simulator.environment.environment" in modules:
        return VMASBatch(env)
    if isinstance(env, pettingzoo.AECEnv):
        moves_at_once = getattr(env, "metadata", {}).get("is_parallelizable")
        return aec_to_parallel(env) if moves_at_once else TakingTurns(env)
    if not isinstance(env, pettingzoo.ParallelEnv):
        reason = f"gave a {type(env).__name__}, not a PettingZoo or Gymnasium environment"
        if any(each.startswith("gym.") for each in modules):
            reason += ". It is written for the old `gym`; the package shimmy converts those"
        raise SettingError("id", reason)
    return env
