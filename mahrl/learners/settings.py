"""The keys of the gradient learners."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from mahrl.errors import SettingError
from mahrl.groups import Groups
from mahrl.networks.dense import Dense
from mahrl.networks.recurrent import Recurrent
from mahrl.policies.inputs import InputSettings
from mahrl.schedule import Chance, Rate, Schedule
from mahrl.schema import (
    Amount,
    Count,
    Number,
    Positive,
    Settings,
    Share,
    Whole,
    Widths,
    changed,
    key,
    section,
)
from mahrl.spec import Spec


class NetworkSettings(Settings):
    hidden: Widths = key((64, 64), "The hidden layers of each network.")
    gamma: Share = key(0.99, "The discount.")

    def network(self, inputs: int, outputs: int) -> Dense:
        return Dense((inputs, *self.hidden, outputs))


class AgentLearnerSettings(NetworkSettings, InputSettings):
    """What every method that trains each agent by gradients has."""

    shared_by: Literal["agent", "type"] = key(
        "agent", "Each agent learns alone, or agents of a type share one learner."
    )
    envs: Count = key(1, "Environments played side by side.")
    steps: Count = key(32, "Steps in each of them in a generation.")
    normalise_rewards: bool = key(
        False, "Divide rewards by the running standard deviation of the discounted return."
    )

    def groups(self, spec: Spec) -> Groups:
        return Groups.sharing(spec, self.shared_by)


class OnPolicySettings(AgentLearnerSettings):
    rate: Rate = key(7e-4, "The learning rate.")
    gae_lambda: Share = key(1.0, "Lambda of the generalised advantage; 1 gives n-step returns.")
    entropy: Rate = key(0.01, "The weight of the entropy bonus.")
    value_weight: Amount = key(0.5, "The weight of the value's squared error.")
    gradient_norm: Positive | None = key(None, "A learner's gradient is clipped to this length.")
    initial_std: Positive = key(1.0, "The first deviation of continuous actions, in half-ranges.")
    memory: Literal["none", "gru", "lstm"] = key(
        "none",
        "A recurrent cell after the hidden layers; the value then shares the actor's network.",
    )
    memory_size: Count = key(64, "The cell's units.")

    def actor(self, spec: Spec) -> Dense | Recurrent:
        inputs, outputs = self.inputs(spec).size, spec.continuous + spec.options
        if self.memory == "none":
            return self.network(inputs, outputs)
        return Recurrent(self.memory, (inputs, *self.hidden), self.memory_size, outputs + 1)


class PPOSettings(OnPolicySettings):
    envs: Count = changed(OnPolicySettings, "envs", 8)
    steps: Count = changed(OnPolicySettings, "steps", 128)
    rate: Rate = changed(OnPolicySettings, "rate", 5e-4)
    gae_lambda: Share = changed(OnPolicySettings, "gae_lambda", 0.95)
    entropy: Rate = changed(OnPolicySettings, "entropy", 0.0)
    gradient_norm: Positive | None = changed(OnPolicySettings, "gradient_norm", 0.5)
    epochs: Count = key(10, "Passes over each generation's frames.")
    batch: Count = key(256, "A learner's rows in each update; with memory, in whole segments.")
    clip: Rate = key(0.2, "How far the ratio of new to old probability may move from 1.")


class A3CSettings(OnPolicySettings):
    envs: Count = key(16, "Actors, each with an environment.")
    steps: Count = changed(OnPolicySettings, "steps", 20)
    order: Literal["fixed", "arrival"] = key(
        "fixed", "The order in which actors' gradients apply; `arrival` is not reproducible."
    )


class BatchSettings(NetworkSettings):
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


class OffPolicySettings(BatchSettings, AgentLearnerSettings):
    warmup: Whole = key(1000, "Frames of random actions before the first update.")
    n_step: Annotated[Count, Field(le=1000)] = key(1, "Rewards summed before bootstrapping.")
    replay: Literal["uniform", "prioritised"] = key("uniform", "How transitions are drawn.")
    priorities: Priorities = section(Priorities, "For prioritised replay.")

    @model_validator(mode="after")
    def _priorities_are_used(self) -> Self:
        if self.replay == "uniform" and self.priorities.model_dump() != Priorities().model_dump():
            raise SettingError("priorities", "applies only with method.replay: prioritised")
        return self


class DQNSettings(NetworkSettings):
    rate: Rate = key(1e-3, "The learning rate (Adam).")
    epsilon: Chance = key(
        Schedule(start=1, floor=0.05, frames=10_000), "The chance of a random action."
    )
    target_every: Count = key(100, "Updates between copies to the target network.")
    double: bool = key(True, "Pick the next action with the learning network (double DQN).")


class CriticSettings(NetworkSettings):
    actor_rate: Rate = key(1e-3, "The actors' learning rate (Adam).")
    critic_rate: Rate = key(1e-3, "The critics' learning rate (Adam).")
    tau: Share = key(0.01, "How far the target networks move at each actor update.")


class DDPGSettings(CriticSettings):
    noise: Rate = key(0.2, "Standard deviation of the noise on training actions, in half-ranges.")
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
    lowest_return: Number = key(-100.0, "The first atom. It must suit the domain's rewards.")
    highest_return: Number = key(100.0, "The last atom.")

    @model_validator(mode="after")
    def _atoms_have_room(self) -> Self:
        if self.lowest_return >= self.highest_return:
            raise SettingError("lowest_return", "should be below method.highest_return")
        return self


class SkillSettings(TD3Settings, BatchSettings):
    learner: Literal["td3"] = key("td3", "How skills learn.")
    rewards: str | None = key(
        None, "A function, `my_file.py:name`, that gives skill rewards for an unchanged env."
    )
    shared_by: Literal["all", "type"] = key(
        "all", "One set of skills for all agents, or one for each agent type."
    )
    recorded_episodes: Count = key(
        1, "How many of each team's episodes explore and enter the replay buffer."
    )
    reward_scale: Positive = key(1.0, "Skill rewards are multiplied by this.")
    first_updates: Whole = key(600, "Extra updates, made as soon as the buffer has data.")
    hidden: Widths = changed(TD3Settings, "hidden", (32, 32))
    gamma: Share = changed(TD3Settings, "gamma", 0.5)
    critic_rate: Rate = changed(TD3Settings, "critic_rate", 3e-3)
    tau: Share = changed(TD3Settings, "tau", 0.02)
    noise: Rate = changed(TD3Settings, "noise", 0.3)
    batch: Count = changed(BatchSettings, "batch", 128)
    buffer: Count = changed(BatchSettings, "buffer", 50_000)
    updates_per_frame: Amount = changed(BatchSettings, "updates_per_frame", 0.0005)


def learner_bytes(network: Dense, learners: int, rows: int) -> int:
    """About what learners need: three networks, each with a target, gradient, moments and trace."""
    return 4 * learners * (15 * network.size + 6 * rows * sum(network.widths))
