"""What `domain.observe` and `domain.max_episode_steps` do to a PettingZoo `ParallelEnv`."""

from collections.abc import Sequence
from typing import Any

import pettingzoo
from gymnasium import spaces
from pettingzoo.utils import BaseParallelWrapper

from mahrl.errors import SettingError, suggest

_ALWAYS_KEPT = ("action_mask", "turn")


class Observing(BaseParallelWrapper):  # type: ignore[misc]
    """Keeps some parts of Dict observations. A part that is chosen alone is the observation."""

    def __init__(self, env: pettingzoo.ParallelEnv, chosen: Sequence[str] | None) -> None:
        super().__init__(env)
        whole = {agent: env.observation_space(agent) for agent in env.possible_agents}
        dicts = {a: each.spaces for a, each in whole.items() if isinstance(each, spaces.Dict)}
        known = list(dict.fromkeys(name for parts in dicts.values() for name in parts))
        if chosen and not dicts:
            raise SettingError("observe", "needs a Dict observation to choose from")
        for name in sorted({*(chosen or ())} - {*known}):
            raise SettingError("observe", f"no observation has {name!r}; {suggest(name, known)}")
        self.left_out = () if chosen else text_parts(env)
        wanted = {*chosen, *_ALWAYS_KEPT} if chosen else {*known} - {*self.left_out}
        self._kept = {a: [name for name in parts if name in wanted] for a, parts in dicts.items()}
        for agent in (agent for agent, kept in self._kept.items() if not kept):
            raise SettingError("observe", f"leaves {agent} with nothing to observe")
        self._spaces = {a: self.parts_for(a, dicts.get(a, each)) for a, each in whole.items()}
        self._spaces |= {a: spaces.Dict(s) for a, s in self._spaces.items() if isinstance(s, dict)}

    def parts_for(self, agent: Any, whole: Any) -> Any:
        if not (kept := self._kept.get(agent)):
            return whole
        return whole[kept[0]] if len(kept) == 1 else {name: whole[name] for name in kept}

    def observation_space(self, agent: Any) -> Any:
        return self._spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        return self._chosen(*self.env.reset(seed=seed, options=options))

    def step(self, actions: dict[Any, Any]) -> Any:
        return self._chosen(*self.env.step(actions))

    def _chosen(self, observations: dict[Any, Any], *rest: Any) -> Any:
        return {agent: self.parts_for(agent, each) for agent, each in observations.items()}, *rest


def text_parts(env: pettingzoo.ParallelEnv) -> tuple[str, ...]:
    """The names of the parts of Dict observations that no network could read."""
    whole = map(env.observation_space, getattr(env, "possible_agents", ()))
    parts = (part for each in whole if isinstance(each, spaces.Dict) for part in each.items())
    return tuple(dict.fromkeys(k for k, v in parts if v.dtype is not None and v.dtype.kind == "U"))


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
