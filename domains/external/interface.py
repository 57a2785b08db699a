"""Reads what an environment gives back, and what lies under its wrappers."""

import inspect
import math
from collections.abc import Iterator
from numbers import Integral
from typing import Any

AGENT = "agent_0"  # of a Gymnasium env
WAITING = "is_waiting"  # in the info of an agent whose turn it is not
NORMALISERS = ("NormalizeObservation", "NormalizeReward")  # Gymnasium's wrappers

_OLD_API = (
    "The env follows the API from before Gymnasium 0.26 and PettingZoo 1.23. Now "
    "reset(seed=None, options=None) gives (observation, info), and step gives "
    "(observation, reward, terminated, truncated, info)"
)
# Wrappers that take several of an env's steps in one, with the attribute that says how many.
_SKIPS = {
    **dict.fromkeys(("frame_skip_gym", "frame_skip_aec", "frame_skip_par"), "num_frames"),
    "MaxAndSkipObservation": "_skip",
    "RepeatAction": "num_repeats",
    "AtariPreprocessing": "frame_skip",
}


class MisfitError(ValueError):
    """Something that the env returned breaks the interface; its traceback would not help."""


def from_reset(env: Any, seed: int | None, options: dict[str, Any] | None) -> Any:
    try:
        given = env.reset(seed=seed, options=options)
    except TypeError as error:
        if "reset() got an unexpected keyword argument" in str(error):
            raise MisfitError(f"{error}. {_OLD_API}") from None
        raise
    if not (isinstance(given, tuple | list) and len(given) == 2 and hasattr(given[1], "get")):
        raise MisfitError(f"reset gave a {type(given).__name__}, not that pair. {_OLD_API}")
    return given


def from_step(env: Any, actions: Any) -> Any:
    given = env.step(actions)
    if isinstance(given, tuple | list) and len(given) == 4:
        raise MisfitError(f"step gave 4 values, not 5. {_OLD_API}")
    return given


def layers(env: Any) -> Iterator[Any]:
    """The env, then each one that it wraps."""
    met = set()
    while env is not None and id(env) not in met:
        met.add(id(env))
        yield env
        inner = (_own(env, name) for name in ("env", "aec_env", "par_env", "unwrapped"))
        env = next((each for each in inner if hasattr(each, "step")), None)


def step_limit(env: Any) -> int | None:
    """The most steps that an episode takes, if any layer says."""
    limits, skip = [], 1
    for layer in layers(env):
        for limit in (_own(layer, "max_cycles"), _own(layer, "_max_episode_steps")):
            if isinstance(limit, Integral) and int(limit) > 0:
                limits.append(math.ceil(int(limit) / skip))
        frames = _own(layer, _SKIPS.get(type(layer).__name__, "")) or 1
        skip *= min(frames) if isinstance(frames, tuple | list) else frames
    return min(limits, default=None)


def _own(layer: Any, name: str) -> Any:
    """Wrappers pass on the attributes that they lack, which would hide where one lies."""
    return None if inspect.getattr_static(layer, name, None) is None else getattr(layer, name, None)
