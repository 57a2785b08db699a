"""The keys of connected policies."""

from typing import Annotated

import numpy as np
from pydantic import Field

from mahrl.arrays import Floats, Ints
from mahrl.errors import SettingError
from mahrl.networks.dense import Dense
from mahrl.schema import Amount, Count, Positive, Settings, Share, Whole, Widths, expecting, key
from mahrl.spec import Spec


class Connected(Settings):
    hold: Annotated[Count, Field(le=1000)] = key(5, "Steps for which each goal stands.")
    goal: Annotated[tuple[Whole, ...], Field(min_length=1)] | None = key(
        None, "The places of the observed values that a goal is a change in; null is all."
    )
    reach: Annotated[Positive | tuple[Positive, ...], expecting("a number above 0, or a list")] = (
        key(
            1.0,
            "The largest change that a goal asks for, in the env's units; or one for each value.",
        )
    )
    hidden: Widths = key((64, 64), "The hidden layers of the lower policy and its critics.")
    gamma: Share = key(0.5, "The lower policy's discount.")
    pretraining: Whole = key(3000, "The lower policy's TD3 updates on the first samples.")
    updates_per_frame: Amount = key(0.0, "Its updates after those; 0 keeps it frozen.")

    def places(self, spec: Spec) -> Ints:
        return np.arange(spec.observation_size) if self.goal is None else np.array(self.goal)

    def position(self, observations: Floats) -> Floats:
        """[..., goals] The values that goals are about, in units of `reach`."""
        values = observations if self.goal is None else observations[..., self.goal]
        position: Floats = np.divide(values, self.reach, dtype=np.float32)
        return position

    def build(self, inputs: int, outputs: int) -> Dense:
        return Dense((inputs, *self.hidden, outputs))

    def check_fit(self, spec: Spec) -> None:
        places = self.places(spec)
        if places.max() >= spec.observation_size or len(set(places)) < len(places):
            reason = f"should be distinct places from 0 to {spec.observation_size - 1}"
            raise SettingError("goal", reason)
        if isinstance(self.reach, tuple) and len(self.reach) != len(places):
            raise SettingError("reach", f"has {len(self.reach)} values, and a goal {len(places)}")
