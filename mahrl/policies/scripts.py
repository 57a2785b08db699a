"""Skills that are a user's functions, from an agent's name and observation to its action."""

from collections.abc import Mapping

import numpy as np

from mahrl.core.arrays import Floats, Ints
from mahrl.core.observations import ObservationBatch
from mahrl.core.spec import Spec
from mahrl.errors import RunError, with_traceback
from mahrl.system import plugins


class Scripts:
    def __init__(self, spec: Spec, options: list[str], functions: Mapping[str, str]) -> None:
        self._spec = spec
        self._functions = {options.index(k): (v, plugins.load(v)) for k, v in functions.items()}

    def act(self, observed: ObservationBatch, chosen: Ints, live: Ints, actions: Floats) -> None:
        spec = self._spec
        for option, (name, function) in self._functions.items():
            rows, agents = np.nonzero(chosen[live] == option)
            for episode, agent in zip(live[rows].tolist(), agents.tolist(), strict=True):
                space = spec.observation_spaces[agent]
                seen = observed.observations[episode, agent, : space.width].copy()
                try:
                    seen = seen.reshape(space.shape) if space.kind == "Box" else seen
                    self._take(function(spec.agents[agent], seen), agent, actions[episode, agent])
                    self._check(observed.action_mask[episode, agent], actions[episode, agent])
                except (Exception, SystemExit) as error:
                    when = f"agent {spec.agents[agent]}, step {observed.times[episode]}"
                    raise RunError(f"{name}, {when}: {with_traceback(error)}") from None

    def _take(self, action: object, agent: int, row: Floats) -> None:
        space, split = self._spec.action_spaces[agent], self._spec.continuous
        values = np.ravel(np.asarray(action, float))
        if len(values) != (space.continuous or len(space.sizes)) or not np.isfinite(values).all():
            raise ValueError(f"it gave {action!r}, which is no action in {space}")
        if space.kind == "Box":
            middle, half, low, high = space.scale
            row[: len(values)] = (values.clip(low, high) - middle) / np.where(half, half, 1)
        else:
            row[split : split + len(values)] = values - space.starts

    def _check(self, mask: np.ndarray, row: Floats) -> None:
        for choice, taken in zip(self._spec.choices, row[self._spec.continuous :], strict=True):
            if taken not in np.flatnonzero(mask[choice]):
                raise ValueError("it took an action that is not allowed")
