"""What policies are shown, and how an environment's observations and infos are written into it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mahrl.core.arrays import Array, Flags, Floats
from mahrl.core.spaces import Space
from mahrl.core.spec import Spec
from mahrl.errors import InputError, suggest


class ObservationBatch:
    """A batch of episodes as their agents see them."""

    def __init__(self, spec: Spec) -> None:
        self.spec, self._masks = spec, False  # most envs never give a mask

    def allocate(self, episodes: int) -> None:
        spec, shape = self.spec, (episodes, len(self.spec.agents))
        self.times = np.zeros(episodes, np.int64)  # steps taken
        self.active = np.ones(shape, bool)  # who acts next
        self.observations: Array = np.zeros((*shape, spec.observation_size), spec.observation_dtype)
        self.action_mask = spec.action_mask[None].repeat(episodes, axis=0)
        masked_skills = 0 if spec.has_readings else len(spec.skills)
        self.skill_mask = np.zeros((*shape, masked_skills), np.float32)  # negative: unavailable

    def script(self) -> Floats:
        """[episodes, agents, action_size] What a fixed script that sees everything would do."""
        raise InputError("a scripted team needs the world itself; score it with `mahrl eval`")

    def show(self, episode: int, agent: int, observation: Any, info: Mapping[str, Any]) -> None:
        """Copy in what an env gave one agent. ValueError says what does not fit."""
        spec, space = self.spec, self.spec.observation_spaces[agent]
        try:
            space.flatten(observation, self.observations[episode, agent, : space.width])
        except ValueError as error:
            raise ValueError(f"the observation {error}") from None
        if spec.options:
            source = observation if "action_mask" in space.keys else info
            given = source.get("action_mask")
            self._masks = self._masks or given is not None
            if self._masks:
                self._mask_actions(self.action_mask[episode, agent], agent, given)
        if self.skill_mask.shape[2]:
            self.skill_mask[episode, agent] = self._skill_flags(info.get("skill_mask"))

    def leave_no_choice(self, episode: int, agent: int) -> None:
        """Until it is next shown something, each of its choices has one option."""
        self._masks, self.action_mask[episode, agent] = True, False
        self.action_mask[episode, agent, [choice.start for choice in self.spec.choices]] = True

    def _mask_actions(self, row: Flags, agent: int, given: Any) -> None:
        row[:] = self.spec.action_mask[agent]
        space = self.spec.action_spaces[agent]
        if given is not None and space.sizes:
            for choice, allowed in zip(self.spec.choices, _split_mask(space, given), strict=False):
                if allowed.any():  # envs often end an episode on a mask that allows nothing
                    row[choice][: len(allowed)] = allowed

    def _skill_flags(self, given: Any) -> Any:
        if given is None:
            return 0
        names = self.spec.skill_names
        if isinstance(given, Mapping):
            for name in given.keys() - names:
                raise ValueError(
                    f"skill_mask has the unknown skill {name!r}; {suggest(name, names)}"
                )
            given = [given.get(name, True) for name in names]
        if np.shape(given) != (len(names),):
            raise ValueError(f"skill_mask has shape {np.shape(given)}, not ({len(names)},)")
        return np.where(given, 0, -1)


def _split_mask(space: Space, mask: Any) -> list[Flags]:
    """Each choice's allowed options, from a mask in Gymnasium's form or with its parts joined."""
    flat = _joined(mask)
    if space.kind == "MultiBinary" and len(flat) == len(space.sizes):
        flat = np.stack([flat != 1, flat != 0], axis=1).ravel()  # 2 leaves a bit free
    if len(flat) != sum(space.sizes):
        raise ValueError(f"action_mask has {len(flat)} values, but {space} has {sum(space.sizes)}")
    return (
        [flat != 0] if len(space.sizes) == 1 else np.split(flat != 0, np.cumsum(space.sizes)[:-1])
    )


def _joined(mask: Any) -> np.ndarray:
    if isinstance(mask, tuple | list):
        return np.concatenate([_joined(part) for part in mask])
    return np.ravel(mask)
