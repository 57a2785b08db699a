"""The keys of replay, and of the learners that draw on it."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from mahrl.core.schedule import Chance, Rate, Schedule
from mahrl.core.spec import Spec
from mahrl.errors import SettingError
from mahrl.learners.common.memory import learner_bytes
from mahrl.learners.common.settings import AgentLearnerSettings, DiscountSettings
from mahrl.networks.base import Network
from mahrl.schema import (
    Amount,
    Count,
    Number,
    Positive,
    Settings,
    Share,
    Whole,
    changed,
    key,
    section,
)


class BatchSettings(DiscountSettings):
    batch: Count = key(256, "Transitions in each learner's update.")
    buffer: Count = key(100_000, "Frames that the replay buffer holds.")
    updates_per_frame: Amount = key(0.5, "Updates for each training frame.")


class Priorities(Settings):
    alpha: Share = key(0.6, "A row is drawn in proportion to its priority to this power.")
    beta: Share = key(0.4, "The first power of the importance weights; it rises to 1.")
    beta_frames: Count | None = key(None, "When it reaches 1; null is the first budget.")

    @property
    def shortfall(self) -> Schedule:
        """1 - beta."""
        return Schedule(start=1 - self.beta, frames=self.beta_frames)


class ReplaySettings(BatchSettings):
    n_step: Annotated[Count, Field(le=1000)] = key(1, "Rewards summed before bootstrapping.")
    replay: Literal["uniform", "prioritised"] = key("uniform", "How transitions are drawn.")
    priorities: Priorities = section(Priorities, "For prioritised replay.")

    @model_validator(mode="after")
    def _priorities_are_used(self) -> Self:
        if self.replay == "uniform" and self.priorities.model_dump() != Priorities().model_dump():
            raise SettingError("priorities", "applies only with replay: prioritised")
        return self

    def replay_memory(self, where: str, spec: Spec, network: Network) -> dict[str, int]:
        return {
            f"{where}.buffer": 2 * self.buffer * spec.stored_frame_bytes,  # a checkpoint copies it
            f"method.hidden, {where}.batch": learner_bytes(network, len(spec.agents), self.batch),
        }


class OffPolicySettings(ReplaySettings, AgentLearnerSettings):
    warmup: Whole = changed(AgentLearnerSettings, "warmup", 1000)


class DQNSettings(Settings):
    rate: Rate = key(1e-3, "The learning rate (Adam).")
    epsilon: Chance = key(
        Schedule(start=1, floor=0.05, frames=10_000), "The chance of a random action."
    )
    target_every: Count = key(100, "Updates between copies to the target network.")
    double: bool = key(True, "Pick the next action with the learning network (double DQN).")


class CriticSettings(Settings):
    actor_rate: Rate = key(1e-3, "The actors' learning rate (Adam).")
    critic_rate: Rate = key(1e-3, "The critics' learning rate (Adam).")
    tau: Share = key(0.01, "How far the target networks move at each actor update.")


class DDPGSettings(CriticSettings):
    noise: Rate = key(
        0.2,
        "The deviation of noise on training actions, in half-ranges; or a choice's epsilon.",
    )
    saturation_penalty: Amount = key(
        0.01, "The cost of the actor's squared outputs before tanh, where it could otherwise stick."
    )


class TD3Settings(DDPGSettings):
    target_noise: Amount = key(0.2, "Standard deviation of the noise on target actions.")
    target_noise_clip: Amount = key(0.4, "The largest size of that noise.")
    actor_every: Count = key(2, "Critic updates for each actor update.")


class SACSettings(CriticSettings):
    temperature: Positive = key(1.0, "The first weight of entropy against reward.")
    temperature_rate: Rate = key(1e-3, "How fast that weight is tuned (Adam); 0 fixes it.")
    target_entropy: Number = key(-1.0, "The entropy that it is tuned for, per action value.")


class D4PGSettings(DDPGSettings):
    atoms: Annotated[Count, Field(ge=2)] = key(51, "Evenly spaced values of the return.")
    lowest_return: Number | None = key(
        None,
        "The first atom, in the domain's units (in scaled ones with `normalise_rewards: returns`); "
        "null follows the returns in replay.",
    )
    highest_return: Number | None = key(None, "The last atom, likewise.")

    @model_validator(mode="after")
    def _atoms_have_room(self) -> Self:
        low, high = self.lowest_return, self.highest_return
        if low is not None and high is not None and low >= high:
            raise SettingError("lowest_return", "should be below method.highest_return")
        return self


def refuse_memory(network: Network, learner: str) -> None:
    if network.memory_size:
        reason = (
            f"{learner} cannot train a network with memory; on-policy methods and evolution can"
        )
        raise SettingError("network", reason)
