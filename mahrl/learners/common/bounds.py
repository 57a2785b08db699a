"""The ranges of observations and actions, where they are not simply the domain's."""

from dataclasses import replace
from typing import Annotated, Literal

import numpy as np

from mahrl.core.arrays import Doubles
from mahrl.core.spaces import UNBOUNDED, Space
from mahrl.errors import SettingError
from mahrl.schema import Number, Settings, expecting, key

Limits = tuple[Number | tuple[Number, ...], Number | tuple[Number, ...]]
_FORM = "[low, high], each a finite number or a list of them"


class Bounds(Settings):
    observations: Annotated[
        Literal["env", "samples"] | Limits | None, expecting(f"env, samples or {_FORM}")
    ] = key(
        None,
        "Networks see this range as -1 to 1: the `env`'s own, that of the first `samples`, or "
        "`[low, high]`, each a number or a list.",
    )
    actions: Annotated[Limits | None, expecting(_FORM)] = key(
        None, "`[low, high]` in the env's units: continuous actions stay within it."
    )

    def observed(self, agent: str, space: Space) -> Doubles:
        """[2, width] Unless they are to come from samples."""
        if isinstance(self.observations, tuple):
            return _spread(self.observations, space.width, "observations", agent)
        for place in np.flatnonzero((abs(space.extent) >= UNBOUNDED).any(axis=0)):
            reason = f"the env has none for value {place} of {agent}; give them, or use samples"
            raise SettingError("bounds.observations", reason)
        return space.extent

    def narrowed(self, agent: str, space: Space) -> Space:
        """The agent's action space."""
        if self.actions is None:
            return space
        if not space.continuous:
            raise SettingError("bounds.actions", f"needs a Box, and {agent} acts in {space}")
        low, high = _spread(self.actions, space.continuous, "actions", agent)
        least, most = space.scale[2:]
        # An env's bounds are float32, so its 0.1 is not quite the user's.
        if (np.array([least, high], np.float32) > np.array([low, most], np.float32)).any():
            reason = f"should lie within the env's for {agent}, {least.tolist()} to {most.tolist()}"
            raise SettingError("bounds.actions", reason)
        return replace(space, low=tuple(low.tolist()), high=tuple(high.tolist()))


def _spread(limits: Limits, width: int, name: str, agent: str) -> Doubles:
    for each in limits:
        if isinstance(each, tuple) and len(each) != width:
            raise SettingError(f"bounds.{name}", f"has {len(each)} values, and {agent} has {width}")
    both = np.array([np.broadcast_to(each, width) for each in limits], float)
    for place in np.flatnonzero(both[0] > both[1]):
        low, high = both[:, place]
        raise SettingError(f"bounds.{name}", f"value {place} has {low:g} as low, above {high:g}")
    return both
