"""Finds an environment's `Spec` by opening it."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from gymnasium import spaces

from mahrl.core.spaces import Space
from mahrl.core.spec import Skill, Spec
from mahrl.domains.external.adapter import Adapter
from mahrl.domains.external.batches import Batch, VMASBatch
from mahrl.domains.external.interface import NORMALISERS, layers, step_limit
from mahrl.domains.external.wrappers import Observing
from mahrl.errors import InputError, RunError, SettingError, missing_package, with_traceback

if TYPE_CHECKING:
    from mahrl.domains.external.settings import ExternalSettings, SkillSources


class Probed(NamedTuple):
    spec: Spec
    left_out: tuple[str, ...]  # the text in its observations
    is_batch: bool
    steps_batches: bool
    draws_unasked: bool  # it takes no `render_mode`
    normalises: bool  # by statistics that it gathers over episodes


def probe(settings: ExternalSettings, skills: SkillSources) -> Probed:
    with blaming(settings):
        with closing(settings.open()) as env:
            spec = _read(env, settings.max_episode_steps)
            normalises = any(type(each).__name__ in NORMALISERS for each in layers(env))
        left_out, inner = (env.left_out, env.env) if isinstance(env, Observing) else ((), env)
        if (is_batch := isinstance(inner, Batch)) and settings.isolate:
            raise SettingError("isolate", "cannot part the episodes that one env steps together")
        if is_batch and not inner.can_cut_episodes and spec.steps != inner.max_cycles:
            reason = "this vector env resets only episodes that it ends; set its own limit instead"
            raise SettingError("max_episode_steps", reason)
        spec = _with_skills(spec, settings, skills) if any(skills) else spec
        # Skill rewards in infos are read an episode at a time, and so are parts of observations.
        steps_batches = is_batch and not spec.skills
        if is_batch and skills.function and all(s.kind == "Box" for s in spec.observation_spaces):
            own = _with_skills(replace(spec, skills=()), settings, skills._replace(function=None))
            steps_batches = not own.skills
        return Probed(
            spec, left_out, is_batch, steps_batches, isinstance(inner, VMASBatch), normalises
        )


@contextmanager
def blaming(settings: ExternalSettings) -> Iterator[None]:
    """Turns whatever goes wrong in a first use of the env into a SettingError."""
    try:
        yield
    except SettingError as problem:
        raise SettingError(f"domain.{problem.key}", problem.reason) from None
    except InputError:
        raise
    except RunError as error:
        raise SettingError("domain.id", str(error)) from None
    except (Exception, SystemExit) as error:
        reason = missing_package(error) or f"could not be opened: {with_traceback(error)}"
        raise SettingError("domain.id", f"{settings.id} {reason}") from None


def _read(env: Any, most_steps: int | None) -> Spec:
    agents = list(getattr(env, "possible_agents", ()))
    if not agents:
        raise SettingError("id", "the env lists no possible_agents")
    observations = tuple(_describe(env.observation_space(agent), False) for agent in agents)
    actions = tuple(_describe(env.action_space(agent), True) for agent in agents)

    # A type is a name less its number, split further where spaces differ.
    variants: dict[str, list[tuple[Space, Space]]] = {}
    kinds = []
    for agent, pair in zip(agents, zip(observations, actions, strict=True), strict=True):
        stem = re.sub(r"[_\- ]?\d+$", "", str(agent)) or "agent"
        if pair not in variants.setdefault(stem, []):
            variants[stem].append(pair)
        kinds.append(stem + "'" * variants[stem].index(pair))

    steps = min(filter(None, (most_steps, step_limit(env))), default=None)
    spec = Spec(tuple(map(str, agents)), tuple(kinds), observations, actions, steps)
    state = getattr(env, "state_space", None)
    return replace(
        spec, state_size=int(np.prod(state.shape)) if isinstance(state, spaces.Box) else 0
    )


def _describe(space: Any, is_action: bool) -> Space:
    shape, dtype = tuple(getattr(space, "shape", None) or ()), str(getattr(space, "dtype", ""))
    if isinstance(space, spaces.Box):
        box = Space("Box", shape, dtype)
        low, high = (
            tuple(bound.astype(float).ravel().tolist()) for bound in (space.low, space.high)
        )
        if is_action:
            return replace(box, low=low, high=high)
        return replace(box, limits=tuple(e[:1] if len(set(e)) == 1 else e for e in (low, high)))
    if isinstance(space, spaces.Discrete):
        return Space("Discrete", (), dtype, sizes=(int(space.n),), starts=(int(space.start),))
    if isinstance(space, spaces.MultiDiscrete):
        sizes, starts = (tuple(array.ravel().tolist()) for array in (space.nvec, space.start))
        return Space("MultiDiscrete", shape, dtype, sizes=sizes, starts=starts)
    if isinstance(space, spaces.MultiBinary):
        bits = int(np.prod(shape))
        return Space("MultiBinary", shape, dtype, sizes=(2,) * bits, starts=(0,) * bits)
    if isinstance(space, spaces.Dict | spaces.Tuple) and not is_action:
        keys = tuple(space.keys() if isinstance(space, spaces.Dict) else range(len(space)))
        parts = tuple(_describe(space[key], False) for key in keys)  # type: ignore[index]
        return Space("Dict" if isinstance(space, spaces.Dict) else "Tuple", keys=keys, parts=parts)
    taken = "Box, Discrete, MultiDiscrete and MultiBinary" + (
        "" if is_action else ", nested or not"
    )
    role = "action" if is_action else "observation"
    raise SettingError("id", f"no method takes a {type(space).__name__} {role}; they take {taken}")


def _with_skills(spec: Spec, settings: ExternalSettings, sources: SkillSources) -> Spec:
    """Skills show only in a step's infos, so this takes one step."""
    with closing(Adapter(settings, spec, sources)) as adapter:
        adapter.reset(np.zeros(1, np.uint64), np.ones(1, bool))
        actions = np.zeros((1, len(spec.agents), spec.action_size), np.float32)
        for i, choice in enumerate(spec.choices):
            actions[..., spec.continuous + i] = adapter.action_mask[..., choice].argmax(axis=2)
        adapter.step(actions)
        skills = tuple(Skill(name) for name in adapter.unlisted_skills)
    return replace(spec, skills=skills, skill_inputs=spec.observation_size)
