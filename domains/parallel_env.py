"""A built-in domain as a PettingZoo environment: a batch of one episode."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv

from mahrl.core.arrays import Array, Floats
from mahrl.core.spaces import Space
from mahrl.domains.base import Domain, DomainSettings, as_snapshots, from_snapshots
from mahrl.errors import InputError

Infos = dict[str, dict[str, Any]]

_RECORDED, _ONLY = np.ones(1, bool), np.arange(1)


class DomainEnv(ParallelEnv):  # type: ignore[misc]
    """`reset(seed=s)` starts the same episode as seed `s` does in a rollout."""

    def __init__(self, settings: DomainSettings, render_mode: str | None = None) -> None:
        self.domain, self.render_mode = settings.build(), render_mode
        modes = [] if type(self.domain).picture is Domain.picture else ["rgb_array"]
        self.metadata = {"name": settings.id, "render_modes": modes}
        if render_mode not in (None, *modes):
            raise InputError(f"render_mode: {settings.id} has no mode {render_mode!r}")
        if self.domain.has_snapshots:
            self.snapshot, self.restore = self._snapshot, self._restore
        spec = self.domain.spec
        self.possible_agents = list(spec.agents)
        self.agents: list[str] = []
        self.max_cycles = spec.steps
        self.observation_spaces = dict(
            zip(spec.agents, map(_space, spec.observation_spaces), strict=True)
        )
        self.action_spaces = dict(zip(spec.agents, map(_space, spec.action_spaces), strict=True))
        middle, half = np.zeros(spec.own_values.shape), np.ones(spec.own_values.shape)
        middle[spec.own_values], half[spec.own_values] = np.hstack(
            [each.scale[:2] for each in spec.action_spaces]
        )
        self._units = (middle, half) if middle.any() or (half != 1).any() else None
        self._sizes = [each.continuous for each in spec.action_spaces]
        self._observed = (len(spec.agents), *spec.observation_spaces[0].shape)
        self._are_alike = len(set(spec.observation_spaces)) == 1
        self._skills = spec.skill_names
        self._actions = np.zeros((1, len(spec.agents), spec.action_size), np.float32)
        self._rng = np.random.default_rng()
        self.domain.reset(np.zeros(1, np.uint64), _RECORDED)
        if spec.state_size:
            self.state_space = Box(-np.inf, np.inf, (spec.state_size,))

    def observation_space(self, agent: str) -> Box | Discrete:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Box | Discrete:
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Floats], Infos]:
        if seed is None:
            seed = int(self._rng.integers(2**63))
        elif 0 <= seed < 2**64:
            self._rng = np.random.default_rng(seed)
        else:
            raise InputError(f"seed should be from 0 to 2**64 - 1, not {seed}")
        self.domain.reset(np.array([seed], np.uint64), _RECORDED, options)
        self.agents = self.possible_agents.copy()
        return self._observations(), {name: {} for name in self.agents}

    def step(
        self, actions: dict[str, Any]
    ) -> tuple[dict[str, Floats], dict[str, float], dict[str, bool], dict[str, bool], Infos]:
        domain, agents = self.domain, self.agents
        if not agents:
            raise InputError("no episode is running; call reset() first")
        self._take(actions)
        domain.step(self._actions)
        if len(domain.live):  # an end that only learners see, such as a lost life
            domain.terminated[:] = False
        infos: Infos = {
            name: {"skill_rewards": dict(zip(self._skills, row, strict=False))} if row else {}
            for name, row in zip(agents, domain.skill_rewards.tolist()[0], strict=False)
        }
        outputs = (
            self._observations(),
            dict(zip(agents, domain.rewards.tolist()[0], strict=False)),
            dict(zip(agents, domain.terminated.tolist()[0], strict=False)),
            dict(zip(agents, domain.truncated.tolist()[0], strict=False)),
            infos,
        )
        if not len(domain.live):
            metrics = {name: values.item() for name, values in domain.metrics().items()}
            success = {"is_success": metrics.pop("success")} if "success" in metrics else {}
            for info in infos.values():
                info.update(success, metrics=metrics.copy())
            self.agents = []
        return outputs

    def state(self) -> Floats:
        state: Floats = self.domain.state()[0]
        return state

    def render(self) -> Array | None:
        return self.domain.picture(0) if self.render_mode else None

    def _shown(self) -> list[Array]:
        return [self.domain.seeds, self.domain.times, self.domain.observations]

    def _snapshot(self) -> bytes:
        if not self.agents:
            raise InputError("no episode is running; call reset() first")
        return as_snapshots(self._shown(), _ONLY)[0] + self.domain.snapshots(_ONLY)[0]

    def _restore(self, snapshot: bytes) -> None:
        split = sum(each.nbytes for each in self._shown())
        self.reset(seed=int(np.frombuffer(snapshot, np.uint64, 1)[0]))
        from_snapshots([snapshot[:split]], self._shown(), _ONLY)
        self.domain.restore(_ONLY, [snapshot[split:]])

    def _take(self, actions: dict[str, Any]) -> None:
        if self.domain.spec.options:
            for i, name in enumerate(self.agents):
                if (given := actions.get(name)) not in (space := self.action_spaces[name]):
                    raise InputError(f"{name} needs an action in {space}, not {given!r}")
                self._actions[0, i] = given
            return
        for i, (name, size) in enumerate(zip(self.agents, self._sizes, strict=False)):
            try:
                if len(actions[name]) != size:  # one value would be broadcast
                    raise ValueError
                self._actions[0, i, :size] = actions[name]
            except KeyError, TypeError, ValueError:
                given = actions.get(name)
                raise InputError(
                    f"{name} needs an action of {size} numbers, not {given!r}"
                ) from None
        if self._units:
            self._actions[0] = (self._actions[0] - self._units[0]) / self._units[1]

    def _observations(self) -> dict[str, Floats]:
        rows = self.domain.observations[0].copy()
        if not self._are_alike:
            spaces = zip(self.agents, rows, self.domain.spec.observation_spaces, strict=True)
            return {name: row[: space.width].reshape(space.shape) for name, row, space in spaces}
        rows = rows.reshape(self._observed)
        return {name: rows[i] for i, name in enumerate(self.agents)}


def _space(space: Space) -> Box | Discrete:
    if space.kind == "Discrete":
        return Discrete(space.sizes[0])
    if space.dtype == "uint8":
        return Box(0, 255, space.shape, np.uint8)
    low, high = (bound.reshape(space.shape).astype(np.float32) for bound in space.scale[2:])
    return Box(low, high)
