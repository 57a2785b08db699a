"""What a network is given: an observation, normalised or not, and perhaps the time left."""

from dataclasses import dataclass

import numpy as np

from mahrl.arrays import Array, Floats
from mahrl.errors import SettingError
from mahrl.schema import Settings, key
from mahrl.spec import Spec

NORMALISED_LIMIT = 10  # standard deviations


def standardised(values: Floats, scaler: Floats) -> Floats:
    """The scaler [2, ...] holds means, then reciprocals of standard deviations. Both broadcast."""
    scaled: Floats = (values - scaler[0]) * scaler[1]
    return scaled.clip(-NORMALISED_LIMIT, NORMALISED_LIMIT, out=scaled)


@dataclass(frozen=True)
class Inputs:
    size: int
    horizon: int | None = None  # with one, the share of it that remains is appended

    @classmethod
    def of(cls, observed: int, spec: Spec, time_feature: bool) -> "Inputs":
        if not time_feature:
            return cls(observed)
        if spec.steps is None:
            reason = "the domain states no episode length; set domain.max_episode_steps"
            raise SettingError("time_feature", reason)
        return cls(observed + 1, spec.steps)

    def __call__(self, observations: Floats, times: Array, scaler: Floats | None) -> Floats:
        """[..., size] from observations [..., *], and times [..., 1] and scaler [2, ..., *]."""
        if scaler is not None:
            observations = standardised(observations, scaler)
        if self.horizon is None:
            return observations
        inputs = np.empty((*observations.shape[:-1], self.size), np.float32)
        inputs[..., :-1], inputs[..., -1:] = observations, self.remaining(times)
        return inputs

    def remaining(self, times: Array) -> Floats:
        """[..., 1] from times [..., 1], or with no horizon, [..., 0]."""
        if self.horizon is None:
            return np.empty((*times.shape[:-1], 0), np.float32)
        shares: Floats = np.maximum(1 - times / self.horizon, 0, dtype=np.float32)
        return shares


class InputSettings(Settings):
    normalise_observations: bool = key(
        False, "Standardise observations by their running mean and deviation in training."
    )
    time_feature: bool = key(False, "Give networks the share of the episode's steps that remains.")

    def inputs(self, spec: Spec) -> Inputs:
        return Inputs.of(spec.observation_size, spec, self.time_feature)

    def check_fit(self, spec: Spec) -> None:
        super().check_fit(spec)
        self.inputs(spec)
