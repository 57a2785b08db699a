"""What a network is given: an observation, normalised or not, and perhaps the time and an id."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, cast

import numpy as np
from pydantic import Field

from mahrl.core.arrays import Array, Floats, Parameters
from mahrl.core.spaces import Picture
from mahrl.core.spec import Spec
from mahrl.errors import SettingError
from mahrl.groups import Groups
from mahrl.networks.base import Network, Values
from mahrl.networks.convolution import Convolution, Convolutional
from mahrl.networks.map_settings import MapArchitecture
from mahrl.networks.settings import NetworkSettings
from mahrl.policies.scaling import Extents, ObservationScaler, Standardiser
from mahrl.schema import Count, expecting, key

NORMALISED_LIMIT = 10  # standard deviations
HIGHEST_BYTE = 255

NAMED_CONVOLUTIONS = {
    "nature": ((32, 8, 4), (64, 4, 2), (64, 3, 1)),
    "nips": ((16, 8, 4), (32, 4, 2)),
}
Convolutions = Annotated[
    Literal["nature", "nips"]
    | Annotated[tuple[tuple[Count, Count, Count], ...], Field(max_length=64)],
    expecting("nature, nips or a list of [filters, side, stride]"),
]


def standardised(values: Values, scaler: Floats) -> Values:
    """The scaler [2, ...] holds means, then reciprocals of standard deviations. Both broadcast."""
    scaled = (values - scaler[0]) * scaler[1]
    return cast(Values, scaled.clip(-NORMALISED_LIMIT, NORMALISED_LIMIT, out=scaled))


def encoded_actions(spec: Spec, actions: Array) -> Floats:
    """[..., continuous + options] Continuous values as the domain takes them; choices one-hot."""
    values, taken = actions[..., : spec.continuous], actions[..., spec.continuous :]
    marks = [taken[..., i, None] == np.arange(c.stop - c.start) for i, c in enumerate(spec.choices)]
    return np.concatenate([values.clip(-1, 1) if spec.bounded else values, *marks], axis=-1)


@dataclass(frozen=True)
class Inputs:
    size: int
    horizon: int | None = None  # with one, the share of it that remains is appended
    scale: float = 1.0  # of observations that are not normalised
    picture: Picture | None = None  # a scaler may then hold a value for each channel
    ids: int = 0  # the last values say which of so many agents it is

    @classmethod
    def of(cls, observed: int, spec: Spec, time_feature: bool, agent_id: bool = False) -> Inputs:
        scale, ids = 1 / HIGHEST_BYTE if spec.sees_bytes else 1.0, len(spec.agents) * agent_id
        if time_feature and spec.steps is None:
            reason = "the domain states no episode length; set domain.max_episode_steps"
            raise SettingError("time_feature", reason)
        horizon = spec.steps if time_feature else None
        return cls(observed + time_feature + ids, horizon, scale, spec.picture, ids)

    def __call__(
        self, observations: Array, times: Array, scaler: Floats | None, agents: Array | None = None
    ) -> Floats:
        """[..., size] from observations [..., *], and times [..., 1] and scaler [2, ..., *].

        `agents` [..., 1] says whose they are, unless their last axis but one is all the agents.
        """
        observations = cast(Floats, self.scaled(observations, scaler))
        if self.horizon is None and not self.ids:
            return observations
        inputs = np.empty((*observations.shape[:-1], self.size), np.float32)
        width, first_id, ids = observations.shape[-1], self.size - self.ids, np.arange(self.ids)
        inputs[..., :width], inputs[..., width:first_id] = observations, self.remaining(times)
        if self.ids:
            inputs[..., first_id:] = ids == (ids[:, None] if agents is None else agents)
        return inputs

    def scaled(self, observations: Any, scaler: Floats | None) -> Any:
        if scaler is not None:
            return standardised(observations, self.spread(scaler))
        return observations if self.scale == 1 else observations * np.float32(self.scale)

    def spread(self, scaler: Floats) -> Floats:
        """A scaler that broadcasts against observations, from one that may be for channels."""
        picture = self.picture
        if picture is None or scaler.shape[-1] in (1, picture.size):
            return scaler
        area = picture.height * picture.width
        return scaler.repeat(area, axis=-1) if picture.channels_first else np.tile(scaler, area)

    def remaining(self, times: Array) -> Floats:
        """[..., 1] from times [..., 1], or with no horizon, [..., 0]."""
        if self.horizon is None:
            return np.empty((*times.shape[:-1], 0), np.float32)
        return np.maximum(1 - times / self.horizon, 0, dtype=np.float32)


class InputSettings(NetworkSettings):
    """The keys of networks that read whole observations."""

    convolutions: Convolutions = key(
        (),
        "Layers before the network, for pictures: `nature` (2015), `nips` (2013), or a list of "
        "`[filters, side, stride]`.",
    )
    normalise_observations: Annotated[
        bool | Literal["elementwise"] | None, expecting("true, false or elementwise")
    ] = key(
        None,
        "Standardise observations by their running mean and deviation in training; null means on, "
        "except in built-in domains. With `elementwise`, each pixel and one-hot value has its own.",
    )
    byte_range: Annotated[Count, Field(le=HIGHEST_BYTE)] | None = key(
        None, "A picture of bytes that is not normalised is divided by this; null is its Box's top."
    )
    time_feature: bool = key(False, "Give networks the share of the episode's steps that remains.")
    agent_id: bool = key(
        False, "Tell networks which agent they act for, so that sharers can differ."
    )

    def inputs(self, spec: Spec) -> Inputs:
        return Inputs.of(spec.observation_size, spec, self.time_feature, self.agent_id)

    def variants(self, spec: Spec) -> dict[str, Parameters]:
        return self.actor(spec).columns()

    def normalises(self, spec: Spec) -> bool:
        given = self.normalise_observations
        return spec.has_units if given is None else bool(given)

    def observation_scaler(self, spec: Spec, groups: Groups) -> ObservationScaler | None:
        if self.normalises(spec):
            elementwise = self.normalise_observations == "elementwise"
            picture = spec.picture if self.convolves and not elementwise else None
            return Standardiser(spec, groups, picture, elementwise)
        if not spec.sees_bytes:
            return None
        # A team carries its scaler, so it sees alike in a world whose Box has other bounds.
        top = self.byte_range or max(each.extent[1].max() for each in spec.observation_spaces)
        if not 0 < top < HIGHEST_BYTE:
            return None
        extents = Extents(len(groups), 1, batches=0)
        for group in range(len(groups)):
            extents.fix(group, np.array([[-top], [top]], float))
        return ObservationScaler(groups, extents, frozen=True)

    def observer(self, spec: Spec, inputs: int, outputs: int) -> Network:
        """A network whose inputs start with an agent's observation."""
        if isinstance(self.network, MapArchitecture):
            return self.network.observer(spec, inputs, outputs)
        given, picture, layers = self.convolutions, spec.picture, list[Convolution]()
        if not given:
            return self.build(inputs, outputs)
        if picture is None:
            seen = ", ".join(dict.fromkeys(map(str, spec.observation_spaces)))
            reason = f"needs one Box of two or three axes for all agents, and they observe {seen}"
            raise SettingError("convolutions", reason)
        for filters, side, stride in NAMED_CONVOLUTIONS[given] if isinstance(given, str) else given:
            if side > min(picture.height, picture.width):
                reason = f"is {side}x{side}, and its input only {picture.height}x{picture.width}"
                raise SettingError("convolutions", f"layer {len(layers) + 1} {reason}")
            layers.append(Convolution.over(picture, filters, side, stride))
            picture = layers[-1].maps
        extra = inputs - spec.observation_size
        return Convolutional(tuple(layers), self.build(picture.size + extra, outputs), extra)

    def actor(self, spec: Spec) -> Network:
        return self.observer(spec, self.inputs(spec).size, spec.continuous + spec.options)

    @property
    def convolves(self) -> bool:
        return bool(self.convolutions) or isinstance(self.network, MapArchitecture)

    def check_network(self, spec: Spec) -> None:
        if isinstance(self.network, MapArchitecture):
            reason = f"has no use with a {self.network.id} network, which reads the map as it is"
            self.refuse_unused([*self.network.IDLES, "time_feature", "agent_id"], reason)
            if self.normalise_observations == "elementwise":
                raise SettingError("normalise_observations", "would tie the network to one size")
        else:
            super().check_network(spec)
        if self.byte_range != HIGHEST_BYTE and (self.normalises(spec) or not spec.sees_bytes):
            self.refuse_unused(["byte_range"], "applies only to bytes that are not normalised")
        self.observer(spec, self.inputs(spec).size, max(spec.options, 1))
