"""What a network is given: an observation, normalised or not, and perhaps the time left."""

from dataclasses import dataclass

import numpy as np

from mahrl.arrays import Array, Floats
from mahrl.errors import SettingError
from mahrl.schema import Settings, key
from mahrl.spec import Spec

NORMALISED_LIMIT = 10  # standard deviations


@dataclass(frozen=True)
class Inputs:
    size: int
    horizon: int | None = None  # with one, the share of it that remains is appended

    def __call__(self, observations: Floats, times: Array, scaler: Floats | None) -> Floats:
        """[..., size] from observations [..., *], and times [..., 1] and scaler [2, ..., *].

        The scaler holds means, then reciprocals of standard deviations. Both broadcast.
        """
        if scaler is not None:
            observations = (observations - scaler[0]) * scaler[1]
            observations.clip(-NORMALISED_LIMIT, NORMALISED_LIMIT, out=observations)
        if self.horizon is None:
            return observations
        inputs = np.empty((*observations.shape[:-1], self.size), np.float32)
        inputs[..., :-1], inputs[..., -1:] = observations, 1 - times / self.horizon
        return inputs


class InputSettings(Settings):
    normalise_observations: bool = key(
        False, "Standardise observations by their running mean and deviation in training."
    )
    time_feature: bool = key(False, "Give networks the share of the episode's steps that remains.")

    def inputs(self, spec: Spec) -> Inputs:
        if not self.time_feature:
            return Inputs(spec.observation_size)
        if spec.steps is None:
            reason = "the domain states no episode length; set domain.max_episode_steps"
            raise SettingError("method.time_feature", reason)
        return Inputs(spec.observation_size + 1, spec.steps)
