"""The keys of the learned models: of the next step, and of fitness."""

from typing import Annotated, Literal

from mahrl.core.schedule import Rate
from mahrl.core.spec import Spec
from mahrl.errors import SettingError
from mahrl.groups import Groups
from mahrl.networks.dense import Dense
from mahrl.schema import (
    Amount,
    Count,
    Positive,
    Settings,
    Switch,
    Whole,
    Widths,
    key,
)

USUAL_BUFFER, USUAL_HORIZON = 100_000, 10


class ForwardModelSettings(Settings):
    hidden: Widths = key((64, 64), "The hidden layers of both networks.")
    rate: Rate = key(1e-3, "The learning rate (Adam).")
    batch: Count = key(256, "Transitions in an update.")
    huber: Positive | None = key(
        None, "Past so many deviations, an error in the observation counts linearly, not squared."
    )
    updates_per_frame: Amount = key(0.05, "Updates for each frame after the first samples.")
    pretraining: Whole = key(0, "Updates on the first samples, before anything else learns.")
    buffer: Count | None = key(
        None, "Frames in a buffer of its own; null shares the learner's, or else is 100,000."
    )
    horizon: Count | None = key(
        None, "The steps of the many-step error; null is 10, or `method.steps` if that is less."
    )

    def networks(self, spec: Spec) -> tuple[Dense, Dense]:
        """To the change in an observation, and to the reward."""
        inputs = spec.observation_size + spec.continuous + spec.options
        return Dense((inputs, *self.hidden, spec.observation_size)), Dense(
            (inputs, *self.hidden, 1)
        )


class Modelling(Settings):
    forward_model: Annotated[ForwardModelSettings | None, Switch] = key(
        None, "Also learn to predict each agent's next observation and reward."
    )

    def groups(self, spec: Spec) -> Groups:
        return Groups(spec.agents)

    def check_model(self, steps: int | None, has_first_samples: bool) -> None:
        """`steps` is the most that a generation plays in a row."""
        model = self.forward_model
        if model and model.pretraining and not has_first_samples:
            raise SettingError("forward_model.pretraining", "needs the frames of method.warmup")
        if model and model.horizon and steps and model.horizon > steps:
            reason = f"should be at most the {steps} steps that a generation plays in a row"
            raise SettingError("forward_model.horizon", reason)


class FitnessCriticSettings(Settings):
    hidden: Widths = key((32, 32), "The hidden layers of each critic.")
    aggregate: Literal["mean", "max"] = key("mean", "How an episode's steps make its value.")
    rate: Rate = key(1e-3, "The learning rate (Adam).")
    updates: Count = key(100, "Updates in each generation.")
    batch: Count = key(256, "Steps in each update.")
    buffer: Count = key(50_000, "Frames that the critics learn from.")
    normalise_observations: bool | None = key(
        None, "Standardise what critics observe; null means on, except in built-in domains."
    )

    def normalises(self, spec: Spec) -> bool:
        given = self.normalise_observations
        return spec.has_units if given is None else given
