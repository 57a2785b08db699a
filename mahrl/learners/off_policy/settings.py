"""The keys of replay, and of the learners that draw on it."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from mahrl.core.schedule import Rate, Schedule
from mahrl.core.spec import Spec
from mahrl.errors import SettingError
from mahrl.learners.common.memory import learner_bytes
from mahrl.learners.common.settings import DiscountSettings
from mahrl.networks.base import Network
from mahrl.schema import (
    Amount,
    Count,
    Settings,
    Share,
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
    beta_frames: Count | None = key(None, "When it reaches 1; null is the end of the budget.")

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


class CriticSettings(Settings):
    actor_rate: Rate = key(1e-3, "The actors' learning rate (Adam).")
    critic_rate: Rate = key(1e-3, "The critics' learning rate (Adam).")
    tau: Share = key(0.01, "How far the target networks move at each actor update.")


def refuse_memory(network: Network, learner: str) -> None:
    if network.memory_size:
        reason = (
            f"{learner} cannot train a network with memory; on-policy methods and evolution can"
        )
        raise SettingError("network", reason)
