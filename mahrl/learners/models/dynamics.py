"""A learned forward model, as it predicts. It needs no torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mahrl.core.arrays import Array, Floats
from mahrl.core.spec import Spec
from mahrl.errors import InputError, suggest
from mahrl.groups import Groups
from mahrl.networks.dense import Dense
from mahrl.policies.inputs import encoded_actions
from mahrl.policies.scaling import reciprocal


@dataclass(repr=False, eq=False)
class Dynamics:
    """weights [groups, size] of both networks; scaler [2, groups, *] of `columns`."""

    spec: Spec
    groups: Groups
    networks: Sequence[Dense]
    weights: Floats
    scaler: Floats

    @staticmethod
    def columns(before: Array, after: Array, rewards: Array) -> Floats:
        """[..., 2 * observation_size + 1] What it reads, then what it gives."""
        before, after = before.astype(np.float32), after.astype(np.float32)
        return np.concatenate(
            [before, after - before, rewards[..., None]], axis=-1, dtype=np.float32
        )

    def inputs(self, observations: Array, actions: Array) -> Floats:
        """[groups, rows, *] from both as [groups, rows, *], with actions as policies give them."""
        mean, scale = self.scaler[:, :, None, : self.spec.observation_size]
        parts = (observations - mean) * scale, encoded_actions(self.spec, actions)
        return np.concatenate(parts, axis=2, dtype=np.float32)

    def step(self, observations: Array, actions: Array) -> tuple[Floats, Floats]:
        """The next observations [groups, rows, *] and the rewards [groups, rows]."""
        from mahrl.networks.cpu.pieces import forward

        inputs, size = self.inputs(observations, actions), self.spec.observation_size
        owned = zip(self.networks, np.split(self.weights, [self.networks[0].size], 1), strict=True)
        given = [forward(each, own, inputs)[0] for each, own in owned]
        mean, scale = self.scaler[:, :, None, size:]
        outputs = np.concatenate(given, axis=2) * reciprocal(scale) + mean
        return observations + outputs[..., :-1], outputs[..., -1]

    def predict(self, agent: str, observation: Any, action: Any) -> tuple[Floats, float]:
        """The agent's next observation, flat, and its reward, from the env's own values."""
        spec = self.spec
        if agent not in spec.agents:
            raise InputError(f"unknown agent {agent!r}; {suggest(agent, spec.agents)}")
        slot, shape = spec.agents.index(agent), (len(self.groups), 1)
        seen, group = spec.observation_spaces[slot], self.groups.of_agent[slot]
        before = np.zeros((*shape, spec.observation_size), np.float32)
        taken = np.zeros((*shape, spec.action_size), np.float32)
        try:
            seen.flatten(observation, before[group, 0, : seen.width])
        except ValueError as error:
            raise InputError(f"{agent}: the observation {error}") from None
        space, given = spec.action_spaces[slot], np.ravel(action)
        fits = given.dtype.kind in "biuf" and len(given) == (space.continuous or len(space.sizes))
        if fits and space.continuous:
            middle, half, _, _ = space.scale
            taken[group, 0, : len(given)] = (given - middle) / np.where(half, half, 1)
        elif fits:
            taken[group, 0, spec.continuous :][: len(given)] = options = given - space.starts
            fits = all(each in range(size) for each, size in zip(options, space.sizes, strict=True))
        if not fits:
            raise InputError(f"{agent} needs an action in {space}, not {action!r}")
        after, rewards = self.step(before, taken)
        return after[group, 0, : seen.width], rewards.item(group, 0)
