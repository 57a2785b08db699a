"""The keys of A2C, A3C, ACKTR and PPO."""

from typing import Annotated, Literal

from pydantic import Field

from mahrl.core.schedule import Rate
from mahrl.learners.imitation.settings import ImitationSettings
from mahrl.schema import Count, Positive, Settings, Share, changed, key, section


class OnPolicySettings(ImitationSettings):
    rate: Rate = key(7e-4, "The learning rate.")
    gae_lambda: Share = key(1.0, "Lambda of the generalised advantage; 1 gives n-step returns.")
    gradient_norm: Positive | None = key(None, "A learner's gradient is clipped to this length.")


class PPOSettings(OnPolicySettings):
    envs: Count = changed(OnPolicySettings, "envs", 8)
    steps: Count = changed(OnPolicySettings, "steps", 128)
    rate: Rate = changed(OnPolicySettings, "rate", 5e-4)
    gae_lambda: Share = changed(OnPolicySettings, "gae_lambda", 0.95)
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


class KroneckerSettings(Settings):
    kl: Positive = key(0.001, "The most that a step's squared length in the Fisher metric may be.")
    damping: Positive = key(0.01, "Added to the Fisher matrix's eigenvalues.")
    decay: Annotated[Share, Field(lt=1)] = key(0.99, "Of the factors' running means.")
    decompose_every: Count = key(10, "Generations between eigendecompositions.")
    momentum: Annotated[Share, Field(lt=1)] = key(0.9, "The decay of the steps' running mean.")


class ACKTRSettings(OnPolicySettings):
    envs: Count = changed(OnPolicySettings, "envs", 16)
    steps: Count = changed(OnPolicySettings, "steps", 5)
    rate: Rate = changed(OnPolicySettings, "rate", 0.25)
    fisher: KroneckerSettings = section(KroneckerSettings, "The natural gradient.")
