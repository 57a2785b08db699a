"""Other kinds of environment, each as a PettingZoo `ParallelEnv`."""

import operator
from typing import Any

import gymnasium
import numpy as np
import pettingzoo
from gymnasium import spaces

from mahrl.domains.external.interface import (
    AGENT,
    WAITING,
    MisfitError,
    from_reset,
    from_step,
    step_limit,
)
from mahrl.system import plugins

# Packages that report a time limit as a termination, with their names for the time and the limit.
_CLOCKS = {
    "lbforaging": ("current_step", "_max_episode_steps"),
    "rware": ("_cur_steps", "max_steps"),
}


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
        self.agents = self.possible_agents.copy()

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
        own: Any = self.env.unwrapped.render
        if self.render_mode and "mode" in plugins.parameters(own):  # as in the old `gym`
            return own(mode=self.render_mode)
        return self.env.render()

    def close(self) -> None:
        self.env.close()


class TupleOfAgents(SingleAgent):
    """A Gymnasium env whose spaces are Tuples, with a part and a reward for each agent."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.possible_agents = [f"agent_{i}" for i in range(len(env.action_space))]
        self._seen = self._named(env.observation_space, "observation spaces")
        self._actions = self._named(env.action_space, "action spaces")
        self._clock = _CLOCKS.get(type(env.unwrapped).__module__.partition(".")[0])
        if self._clock:
            limits = self.max_cycles, getattr(env.unwrapped, self._clock[1])
            self.max_cycles = min(filter(None, limits), default=None)

    @staticmethod
    def suits(env: gymnasium.Env[Any, Any]) -> bool:
        seen, actions = env.observation_space, env.action_space
        are_tuples = isinstance(seen, spaces.Tuple) and isinstance(actions, spaces.Tuple)
        return are_tuples and len(seen) == len(actions)  # type: ignore[arg-type]

    def _named(self, values: Any, what: str) -> dict[str, Any]:
        if len(values) != len(self.possible_agents):
            raise MisfitError(
                f"it gave {len(values)} {what} for {len(self.possible_agents)} agents"
            )
        return dict(zip(self.possible_agents, values, strict=True))

    def _each(self, given: Any, what: str) -> dict[str, Any]:
        """One value stands for all agents."""
        return self._named(given if np.ndim(given) else [given] * len(self.possible_agents), what)

    def observation_space(self, agent: str) -> Any:
        return self._seen[agent]

    def action_space(self, agent: str) -> Any:
        return self._actions[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        seen, info = from_reset(self.env, seed, options)
        self.agents = self.possible_agents.copy()
        self._latest: dict[str, Any] = {}
        return self._named(seen, "observations"), dict.fromkeys(self.agents, info)

    def step(self, actions: dict[str, Any]) -> Any:
        self._latest |= actions  # the env needs one from an agent that has ended, too
        joint = tuple(self._latest[agent] for agent in self.possible_agents)
        seen, rewards, *flags, info = from_step(self.env, joint)
        terminated, truncated = (self._each(each, "flags") for each in flags)
        if self._clock and operator.eq(*operator.attrgetter(*self._clock)(self.env.unwrapped)):
            terminated, truncated = self._each(False, "flags"), self._each(True, "flags")
        self.agents = [each for each in self.agents if not (terminated[each] or truncated[each])]
        given = self._named(seen, "observations"), self._each(rewards, "rewards")
        return *given, terminated, truncated, dict.fromkeys(self.possible_agents, info)


class TakingTurns(pettingzoo.ParallelEnv):  # type: ignore[misc]
    """A turn-based game, where a step is one agent's turn.

    The others wait: their actions are ignored, and they are paid whatever the turn brings them.
    So their values carry those rewards back to their last moves. An agent can tell that it waits
    from its empty "action_mask", or if its observation has none, from an added "turn".
    """

    def __init__(self, env: pettingzoo.AECEnv) -> None:
        self.env, self.metadata = env, getattr(env, "metadata", {})
        self.render_mode = getattr(env, "render_mode", None)
        self.possible_agents = list(env.possible_agents)
        self.agents: list[Any] = []
        self._spaces = {agent: env.observation_space(agent) for agent in self.possible_agents}
        self._has_masks = all(
            isinstance(each, spaces.Dict) and "action_mask" in each.keys()  # noqa: SIM118
            for each in self._spaces.values()
        )
        for agent, space in () if self._has_masks else self._spaces.items():
            own = space.spaces if isinstance(space, spaces.Dict) else {"observation": space}
            self._spaces[agent] = spaces.Dict({**own, "turn": spaces.MultiBinary(1)})
        if hasattr(env, "state_space"):
            self.state_space, self.state = env.state_space, env.state

    def observation_space(self, agent: Any) -> Any:
        return self._spaces[agent]

    def action_space(self, agent: Any) -> Any:
        return self.env.action_space(agent)

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self.env.reset(seed=seed, options=options)
        self.agents = []
        observations, *_, infos = self._next_turn()
        return observations, infos

    def step(self, actions: dict[Any, Any]) -> Any:
        self.env.step(actions[self.env.agent_selection])
        rewards = dict(self.env.rewards)
        observations, *rest = self._next_turn()
        return observations, rewards, *rest

    def _next_turn(self) -> Any:
        env = self.env
        terminated, truncated, infos = (
            dict(env.terminations),
            dict(env.truncations),
            dict(env.infos),
        )
        ended = {agent for agent in env.agents if terminated[agent] or truncated[agent]}
        seen = {a: env.observe(a) for a in env.agents if a in self.agents or a not in ended}
        self.agents = [agent for agent in env.agents if agent not in ended]
        while env.agents and env.agent_selection in ended:
            env.step(None)
        moves = {agent: agent == env.agent_selection and agent not in ended for agent in seen}
        observations = {agent: self._marked(seen[agent], moves[agent]) for agent in seen}
        infos = {agent: {**infos.get(agent, {}), WAITING: not moves[agent]} for agent in seen}
        return observations, terminated, truncated, infos

    def _marked(self, seen: Any, moves: bool) -> Any:
        if self._has_masks:
            return seen if moves else {**seen, "action_mask": np.zeros_like(seen["action_mask"])}
        own = seen if isinstance(seen, dict) else {"observation": seen}
        return {**own, "turn": np.full(1, moves, np.int8)}

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()
