"""Environments that step many episodes at once: Gymnasium's vector envs, and VMAS."""

import random
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pettingzoo
from gymnasium import spaces, vector

from mahrl.core.arrays import Array, Flags, Ints, Seeds
from mahrl.domains.external.interface import AGENT, step_limit


class Shown(NamedTuple):
    """For each agent. An observation or an info holds arrays [envs, ...]."""

    observations: list[Any]
    infos: list[Mapping[str, Any]]


class Outcome(NamedTuple):
    shown: Shown
    rewards: Array  # [envs, agents]
    terminated: Flags  # [envs]
    truncated: Flags


class Batch(pettingzoo.ParallelEnv, ABC):  # type: ignore[misc]
    """As a `ParallelEnv`, it plays its first episode."""

    can_cut_episodes = True  # or else one can be reset only once the env itself has ended it

    def __init__(self, env: Any, seen: dict[str, Any], actions: dict[str, Any]) -> None:
        self.env, self.metadata, self.size = env, env.metadata, env.num_envs
        self.observation_spaces, self.action_spaces = seen, actions
        self.possible_agents, self._rng = list(seen), np.random.default_rng()
        self.agents: list[str] = []

    @abstractmethod
    def begin(self, rows: Ints, seeds: Seeds, together: bool) -> Shown | None:
        """Start those episodes, `together` if no other is running. None: a step must do that."""

    @abstractmethod
    def advance(self, actions: list[Array]) -> Outcome:
        """Step every episode, ended ones too, by each agent's actions [envs, ...]."""

    def observation_space(self, agent: str) -> Any:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._rng = self._rng if seed is None else np.random.default_rng(seed)
        seeds = np.array([self._rng.integers(2**32) if seed is None else seed], np.uint64)
        self.agents = self.possible_agents.copy()
        return tuple(map(self._first, self.begin(np.arange(1), seeds, together=True) or ()))

    def step(self, actions: dict[str, Any]) -> Any:
        each = [np.stack([actions[agent]] * self.size) for agent in self.possible_agents]
        shown, rewards, *flags = self.advance(each)
        terminated, truncated = (dict.fromkeys(self.agents, bool(each[0])) for each in flags)
        paid = dict(zip(self.agents, rewards[0].tolist(), strict=True))
        self.agents = [] if flags[0][0] or flags[1][0] else self.agents
        observations, infos = map(self._first, shown)
        return observations, paid, terminated, truncated, infos

    def _first(self, values: list[Any]) -> dict[str, Any]:
        return {a: row_of(each, 0) for a, each in zip(self.possible_agents, values, strict=True)}


def row_of(values: Any, row: int) -> Any:
    """Gymnasium marks the rows that have an info's entry "name" under "_name"."""
    if isinstance(values, Mapping):
        held = (k for k in values if f"_{k}" not in values or values[f"_{k}"][row])
        return {k: row_of(values[k], row) for k in held if not str(k).startswith("_")}
    return tuple(row_of(each, row) for each in values) if type(values) is tuple else values[row]


class GymnasiumBatch(Batch):
    def __init__(self, env: Any) -> None:
        super().__init__(
            env, {AGENT: env.single_observation_space}, {AGENT: env.single_action_space}
        )
        self._mode = vector.AutoresetMode(env.metadata.get("autoreset_mode", "NextStep"))
        own = env.unwrapped
        self._holds_envs = isinstance(own, vector.SyncVectorEnv | vector.AsyncVectorEnv)
        self.can_cut_episodes = self._holds_envs or self._mode is vector.AutoresetMode.DISABLED
        limits = [getattr(own, "max_episode_steps", None), own.spec and own.spec.max_episode_steps]
        inner = [step_limit(each) for each in getattr(own, "envs", [])[:1]]
        self.max_cycles = next(filter(None, inner + limits), None)
        self._ended = np.zeros(self.size, bool)

    def begin(self, rows: Ints, seeds: Seeds, together: bool) -> Shown | None:
        if together:
            each = np.resize(seeds, self.size)
            each[rows] = seeds
            seed = each.tolist() if self._holds_envs else int(each[0])
            self._latest = self.env.reset(seed=seed)
            self._ended[:] = False
        elif self.can_cut_episodes:
            self._reset(rows, seeds)
        elif self._mode is vector.AutoresetMode.NEXT_STEP:
            return None
        return Shown([self._latest[0]], [self._latest[1]])

    def _reset(self, rows: Ints, seeds: Seeds) -> None:
        mask, each = np.isin(np.arange(self.size), rows), np.zeros(self.size, np.uint64)
        each[rows], self._ended[rows] = seeds, False
        seed = each.tolist() if self._holds_envs else None
        self._latest = self.env.reset(seed=seed, options={"reset_mask": mask})

    def advance(self, actions: list[Array]) -> Outcome:
        if self._mode is vector.AutoresetMode.DISABLED and self._ended.any():
            self._reset(rows := np.flatnonzero(self._ended), rows.astype(np.uint64))
        seen, rewards, terminated, truncated, info = self.env.step(actions[0])
        self._latest, self._ended = (seen, info), terminated | truncated
        if self._mode is vector.AutoresetMode.SAME_STEP and self._ended.any():
            last = [
                info["final_obs"][i] if end else row_of(seen, i)
                for i, end in enumerate(self._ended)
            ]
            space = self.env.single_observation_space
            blank: Any = vector.utils.create_empty_array(space, self.size)
            seen = vector.utils.concatenate(space, last, blank)
            info = {**info, **info.get("final_info", {})}
        return Outcome(Shown([seen], [info]), np.asarray(rewards)[:, None], terminated, truncated)

    def render(self) -> Any:
        return self.env.render()[0]

    def close(self) -> None:
        self.env.close()


class VMASBatch(Batch):
    def __init__(self, env: Any) -> None:
        names = [agent.name for agent in env.agents]
        seen, actions = (
            {name: _converted(each[name if env.dict_spaces else i]) for i, name in enumerate(names)}
            for each in (env.observation_space, env.action_space)
        )
        super().__init__(env, seen, actions)
        env.dict_spaces, env.terminated_truncated = False, True
        self.max_cycles = env.max_steps

    def begin(self, rows: Ints, seeds: Seeds, together: bool) -> Shown:
        """One at a time, so that each follows from its own seed.

        A few scenarios draw a goal only as the whole batch is reset, and then for all of it.
        """
        import torch
        from vmas.simulator.environment.environment import local_seed

        with local_seed(self.env.vmas_random_state):  # `seed` and `reset_at` would enter it anew
            each = list(zip(rows.tolist(), (seeds % 2**32).tolist(), strict=True))
            for row, seed in [(None, each[0][1])] * together + each:
                for set_seed in (torch.default_generator.manual_seed, np.random.seed, random.seed):
                    set_seed(seed)
                self.env.scenario.env_reset_world_at(row)
        self.env.steps[rows] = 0
        return self._shown(self.env.get_from_scenario(True, False, False, False)[0])

    def advance(self, actions: list[Array]) -> Outcome:
        import torch

        with torch.no_grad():
            seen, rewards, *flags, _ = self.env.step([*map(torch.from_numpy, actions)])
        return Outcome(self._shown(seen), np.column_stack(_arrays(rewards)), *_arrays(flags))

    def _shown(self, seen: list[Any]) -> Shown:
        return Shown(_arrays(seen), [{}] * len(seen))

    def render(self) -> Any:
        return self.env.render(mode="rgb_array")


def _arrays(tensors: Any) -> Any:
    if isinstance(tensors, dict):
        return {name: _arrays(each) for name, each in tensors.items()}
    return [*map(_arrays, tensors)] if isinstance(tensors, list) else tensors.numpy(force=True)


def _converted(space: Any) -> spaces.Space[Any]:
    """VMAS's spaces are those of the old `gym`."""
    match type(space).__name__:
        case "Box":
            return spaces.Box(space.low, space.high)
        case "Discrete":
            return spaces.Discrete(space.n)
        case "MultiDiscrete":
            return spaces.MultiDiscrete(space.nvec)
    return spaces.Dict({name: _converted(each) for name, each in space.items()})
