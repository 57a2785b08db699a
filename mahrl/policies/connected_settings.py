"""The keys of connected policies."""

from typing import Annotated

import numpy as np
from pydantic import Field

from mahrl.core.arrays import Array, Flags, Floats, Ints
from mahrl.core.spec import Spec
from mahrl.errors import SettingError
from mahrl.networks.dense import Dense
from mahrl.schema import Amount, Count, Positive, Settings, Share, Whole, Widths, expecting, key


class Connected(Settings):
    hold: Annotated[Count, Field(le=1000)] = key(5, "Steps for which each goal stands.")
    goal: Annotated[tuple[Whole, ...], Field(min_length=1)] | None = key(
        None, "The places of the observed values that a goal is a change in; null is all."
    )
    reach: Annotated[
        Positive | tuple[Positive, ...] | None, expecting("a number above 0, or a list")
    ] = key(
        None,
        "The largest change that a goal asks for, in the env's units; or one for each value. Null "
        "is a change of 1 as networks see it: one deviation, where observations are normalised.",
    )
    hidden: Widths = key((64, 64), "The hidden layers of the lower policy and its critics.")
    gamma: Share = key(0.5, "The lower policy's discount.")
    pretraining: Whole = key(3000, "The lower policy's TD3 updates on the first samples.")
    updates_per_frame: Amount = key(0.0, "Its updates after those; 0 keeps it frozen.")

    def places(self, spec: Spec) -> Ints:
        return np.arange(spec.observation_size) if self.goal is None else np.array(self.goal)

    def own_goals(self, spec: Spec) -> Flags:
        """[agents, goals] Those that are about an agent's own values, and not its padding."""
        return self.places(spec) < spec.observation_size - spec.padded_inputs[:, None]

    def frame(self, scaler: Floats | None) -> tuple[Array, Array]:
        """The origin and the unit of positions, from the observations' scaler [2, ..., *]."""
        if self.reach is not None or scaler is None:
            return np.zeros(1, np.float32), np.array(self.reach or 1, np.float32)
        whole = self.goal is None or scaler.shape[-1] == 1
        mean, scale = scaler if whole else scaler[..., self.goal]
        return mean, np.divide(1, scale, out=np.full_like(scale, np.inf), where=scale > 0)

    def position(self, observations: Floats, scaler: Floats | None) -> Floats:
        """[..., goals] The values that goals are about, in units of `reach`."""
        values = observations if self.goal is None else observations[..., self.goal]
        origin, unit = self.frame(scaler)
        return np.divide(values - origin, unit, dtype=np.float32)

    def build(self, inputs: int, outputs: int) -> Dense:
        return Dense((inputs, *self.hidden, outputs))

    def check_fit(self, spec: Spec) -> None:
        places = self.places(spec)
        if places.max() >= spec.observation_size or len(set(places)) < len(places):
            reason = f"should be distinct places from 0 to {spec.observation_size - 1}"
            raise SettingError("goal", reason)
        if isinstance(self.reach, tuple) and len(self.reach) != len(places):
            raise SettingError("reach", f"has {len(self.reach)} values, and a goal {len(places)}")
