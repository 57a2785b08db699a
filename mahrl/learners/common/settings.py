"""The keys that all gradient learners of agents have, and those of actor-critics."""

from dataclasses import replace
from typing import Annotated, ClassVar, Literal, Self

from pydantic import model_validator

from mahrl.core.spec import Spec
from mahrl.errors import SettingError
from mahrl.groups import Groups
from mahrl.learners.common.bounds import Bounds
from mahrl.learners.common.reward_scaling import CentredScaler, ReturnScaler, RewardScaler
from mahrl.learners.common.reward_settings import (
    Curiosity,
    Demonstrations,
    DistanceReward,
    RewardSettings,
)
from mahrl.learners.models.settings import Modelling
from mahrl.networks.base import Network
from mahrl.networks.dense import Dense
from mahrl.networks.map_settings import MapArchitecture
from mahrl.networks.settings import Architecture, DenseSettings, GRUSettings, LSTMSettings
from mahrl.policies.inputs import HIGHEST_BYTE, InputSettings
from mahrl.policies.scaling import Extents, ObservationScaler
from mahrl.schema import (
    Count,
    Settings,
    Share,
    Switch,
    Whole,
    expecting,
    key,
    section,
)

SharedBy = Literal["agent", "type"]


class DiscountSettings(Settings):
    gamma: Share = key(0.99, "The discount.")
    normalise_rewards: Annotated[
        bool | Literal["returns"] | None, expecting("true, false or returns")
    ] = key(
        None,
        "Centre rewards and divide them by a running deviation; null means on, except in built-in "
        "domains. `returns` only divides by the discounted return's, and clips at 10.",
    )

    @property
    def tames_rewards(self) -> bool:
        """Whether other keys already say what size of rewards is learned from."""
        return False

    @property
    def centres_rewards(self) -> bool:
        return True

    def normalises_rewards(self, spec: Spec) -> bool:
        given = self.normalise_rewards
        return not (spec.is_scaled or self.tames_rewards) if given is None else bool(given)

    def reward_scaler(self, spec: Spec, groups: int, by_returns: bool = False) -> RewardScaler:
        if self.normalise_rewards == "returns":
            return ReturnScaler(groups, self.gamma)
        if self.normalises_rewards(spec):
            return CentredScaler(groups, self.gamma, by_returns, self.centres_rewards)
        return RewardScaler()


class CentralSettings(Settings):
    critic_reads: Literal["observations", "state"] = key(
        "observations", "What critics read: all agents' observations, or the domain's `state()`."
    )

    @property
    def central(self) -> str | None:
        return self.critic_reads

    def check_fit(self, spec: Spec) -> None:
        super().check_fit(spec)
        if self.critic_reads == "state" and not spec.state_size:
            raise SettingError("critic_reads", "the domain has no state() with a Box state_space")


class AgentLearnerSettings(Modelling, RewardSettings, InputSettings, DiscountSettings):
    """What every method that trains each agent by gradients has."""

    READ_DEMONSTRATIONS: ClassVar[tuple[str, ...]] = ("distance_reward",)

    shared_by: SharedBy = key(
        "agent", "Each agent learns alone, or agents of a type share one learner."
    )
    envs: Count = key(1, "Environments played side by side.")
    steps: Count = key(32, "Steps in each of them in a generation.")
    warmup: Whole = key(
        0, "Frames of first samples, before the team learns. Off-policy, their actions are random."
    )
    critic_pretraining: Whole = key(0, "Updates of the critics on those, with the actors frozen.")
    bounds: Bounds = section(Bounds, "The ranges of observations and actions.")
    precision: Literal["float32", "bfloat16"] = key(
        "float32",
        "Of the factors in a dense learner's wide products. Sums and weights stay float32.",
    )
    curiosity: Annotated[Curiosity | None, Switch] = key(
        None, "Add a bonus for surprise. With `reward_weight: 0` it is the only reward."
    )

    distance_reward: Annotated[DistanceReward | None, Switch] = key(
        None, "Add a bonus for nearness to `demonstrations`, by a learned distance."
    )
    demonstrations: Demonstrations | None = key(None, "For the parts that learn from them.")

    @model_validator(mode="after")
    def _demonstrations_are_read(self) -> Self:
        readers = [name for name in self.READ_DEMONSTRATIONS if getattr(self, name)]
        if readers and not self.demonstrations:
            raise SettingError(readers[0], "needs method.demonstrations")
        if self.demonstrations and not readers:
            reason = f"nothing uses them; set {' or '.join(self.READ_DEMONSTRATIONS)}"
            raise SettingError("demonstrations", reason)
        return self

    def check_fit(self, spec: Spec) -> None:
        super().check_fit(spec)
        if self.convolves or not isinstance(self.network, DenseSettings):
            self.refuse_unused(["precision"], "applies only to a dense network")
        if not self.warmup:
            self.refuse_unused(["critic_pretraining"], "needs the frames of method.warmup")
        if self.bounds.observations:
            if isinstance(self.network, MapArchitecture):
                raise SettingError("bounds.observations", "would tie the network to one map's size")
            if self.normalise_observations:
                raise SettingError("normalise_observations", "choose it or bounds.observations")
            if self.byte_range != HIGHEST_BYTE:
                self.refuse_unused(["byte_range"], "choose it or bounds.observations")
            if self.bounds.observations == "samples" and not self.warmup:
                raise SettingError(
                    "bounds.observations", "samples need the frames of method.warmup"
                )
            self.scaler(spec)

    def build(self, inputs: int, outputs: int) -> Network:
        built = super().build(inputs, outputs)
        halved = self.precision == "bfloat16" and isinstance(built, Dense)
        return replace(built, halved=True) if halved else built  # type: ignore[type-var]

    @property
    def warmup_generations(self) -> int:
        return -(-self.warmup // (self.envs * self.steps))

    def _encoder(
        self, spec: Spec, kind: Architecture, hidden: tuple[int, ...], size: int
    ) -> Network:
        own = self.model_copy(update={"network": kind, "hidden": hidden})
        return own.observer(spec, self.inputs(spec).size, size)

    def distance_encoder(self, spec: Spec) -> Network:
        assert self.distance_reward
        own = self.distance_reward
        kind = {"dense": DenseSettings, "gru": GRUSettings, "lstm": LSTMSettings}[own.encoder]
        return self._encoder(spec, kind(id=own.encoder), own.hidden, own.features)

    def curiosity_networks(self, spec: Spec) -> tuple[Network, ...]:
        """The encoder, the inverse model and the forward model; none without curiosity."""
        if not self.curiosity:
            return ()
        hidden, features = self.curiosity.hidden, self.curiosity.features
        actions = spec.continuous + spec.options
        return (
            self._encoder(spec, DenseSettings(id="dense"), hidden, features),
            Dense((2 * features, *hidden, actions)),
            Dense((features + actions, *hidden, features)),
        )

    def groups(self, spec: Spec) -> Groups:
        return Groups.sharing(spec, self.shared_by)

    @property
    def tames_rewards(self) -> bool:
        return self.reward_mode == "sign"

    def normalises(self, spec: Spec) -> bool:
        return not self.bounds.observations and super().normalises(spec)

    def scaler(self, spec: Spec) -> ObservationScaler | None:
        groups, size, source = self.groups(spec), spec.observation_size, self.bounds.observations
        if source is None:
            return self.observation_scaler(spec, groups)
        extents = Extents(len(groups), size, self.warmup_generations * (source == "samples"))
        for group, agent in enumerate(groups.members[:, 0] if source != "samples" else ()):
            extents.fix(
                group, self.bounds.observed(spec.agents[agent], spec.observation_spaces[agent])
            )
        return ObservationScaler(groups, extents)

    @property
    def central(self) -> str | None:
        """What critics read of the whole team, if anything."""
        return None

    def central_size(self, spec: Spec) -> int:
        team = len(spec.agents) * self.inputs(spec).size
        return {None: 0, "observations": team, "state": spec.state_size}[self.central]
