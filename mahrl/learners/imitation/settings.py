"""The keys of what helps an actor-critic: demonstrations, a teacher, and its own past."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import model_validator

from mahrl.core.spec import Spec
from mahrl.errors import SettingError, suggest
from mahrl.learners.on_policy.settings import ActorCriticMethod
from mahrl.networks.base import Network
from mahrl.schema import Amount, Count, Positive, Settings, Share, Switch, key


class Pretraining(Settings):
    updates: Count = key(2000, "Adam steps.")
    batch: Count = key(64, "Frames in each; with memory, in runs of `method.steps`.")
    rate: Positive = key(1e-3, "The learning rate.")
    l2: Amount = key(1e-4, "The weight of half the weights' squared length.")
    sampling: Literal["uniform", "balanced"] = key(
        "uniform", "Frames are equally likely, or discrete actions are."
    )
    heads: Literal["softmax", "one_versus_all"] = key(
        "softmax", "Options compete in one softmax, or each is a yes-or-no question."
    )
    loss: Literal["actions", "actions_and_value", "actor_critic"] = key(
        "actions", "Fit the actions; the returns too; or add the actor-critic's whole loss."
    )

    def check_fit(self, spec: Spec) -> None:
        if not spec.options:
            self.refuse_unused(["sampling", "heads"], "needs discrete actions")
        if self.loss == "actor_critic":
            self.refuse_unused(["heads"], "the actor-critic loss needs a softmax")

    def check_memory(self, actor: Network) -> None:
        if actor.memory_size and self.sampling == "balanced":
            raise SettingError(
                "pretraining.sampling", "runs of frames, which memory needs, cannot be balanced"
            )


class Transfer(Settings):
    up_to: str = key("output", "The last layer copied: `conv1`..., `dense1`..., `lstm`, `output`.")
    freeze: str | None = key(None, "This layer of the policy and those below it stay as copied.")


class Advice(Settings):
    decay: Share = key(0.9999, "The chance of asking the teacher is this to the power of frames.")
    confidence: Share = key(0.8, "The least probability at which its action is taken.")


class Shaping(Settings):
    potential: Positive = key(0.001, "The potential of an action that the teacher would take.")
    confidence: Share = key(0.8, "The least probability at which the teacher counts.")


class DemoActors(Settings):
    until: Count = key(..., "The frame T. Until then, the chance is max(1 - frames / T, 1/30).")
    actors: Count = key(1, "How many may each replay `method.steps` frames in a generation.")


class SelfImitation(Settings):
    updates: Positive = key(4.0, "Updates in each generation.")
    batch: Count = key(32, "Frames in each.")
    buffer: Count = key(100_000, "Frames that a buffer holds.")
    value_weight: Amount = key(0.05, "The weight of the squared positive advantage.")
    alpha: Share = key(0.6, "A frame is drawn in proportion to that advantage to this power.")


class Refresh(Settings):
    share: Positive = key(1 / 15, "Refreshed frames for each frame that the actors play.")
    episodes: Count = key(4, "States that are refreshed side by side.")
    steps: Count | None = key(None, "The most steps in a refresh; the critic values the rest.")
    by: Literal["policy", "teacher"] = key(
        "policy", "Who plays: the learner, or the frozen teacher."
    )
    keep: Literal["better", "all"] = key("better", "Keep those with a higher return, or add all.")
    buffers: Literal["two", "one", "refreshed_only"] = key(
        "two", "Self-imitation draws from D and R; from one buffer for both; or from R alone."
    )
    update: bool = key(True, "Also learn from a kept trajectory at once.")

    def most_frames(self, played: int, episode_steps: int) -> int:
        """In a generation: its share of those `played`, and one refresh more."""
        steps = min(self.steps or episode_steps, episode_steps)
        return math.ceil(self.share * played) + self.episodes * steps


class ImitationSettings(ActorCriticMethod):
    READ_DEMONSTRATIONS = ("pretraining", "demo_actors", "distance_reward")

    pretraining: Annotated[Pretraining | None, Switch] = key(
        None, "Fit a teacher to the demonstrations as the run begins."
    )
    teacher: str | None = key(None, "Or a run's folder, whose kept team is the teacher.")
    transfer: Annotated[Transfer | None, Switch] = key(None, "Start from the teacher's layers.")
    advice: Annotated[Advice | None, Switch] = key(None, "At times, take the teacher's action.")
    shaping: Annotated[Shaping | None, Switch] = key(None, "Reward agreement with the teacher.")
    demo_actors: DemoActors | None = key(None, "Replay demonstrations through the ordinary loss.")
    self_imitation: Annotated[SelfImitation | None, Switch] = key(
        None, "Imitate past actions that did better than expected (Oh et al. 2018)."
    )
    refresh: Annotated[Refresh | None, Switch] = key(
        None, "LiDER: play again from remembered states (Du et al. 2021). Needs `self_imitation`."
    )

    @property
    def teacher_acts(self) -> bool:
        return bool(self.advice or self.shaping or (self.refresh and self.refresh.by == "teacher"))

    @model_validator(mode="after")
    def _each_part_has_what_it_needs(self) -> Self:
        if self.teacher is not None and self.pretraining:
            raise SettingError("teacher", "give a teacher or pretraining, not both")
        users = [name for name in ("transfer", "advice", "shaping") if getattr(self, name)]
        users += ["refresh.by"] * (self.refresh is not None and self.refresh.by == "teacher")
        giver = "pretraining" if self.pretraining else "teacher" * (self.teacher is not None)
        if users and not giver:
            raise SettingError(users[0], "needs method.teacher or method.pretraining")
        if giver and not users:
            raise SettingError(
                giver, "nothing uses it; set transfer, advice, shaping or refresh.by"
            )
        if self.refresh and not self.self_imitation:
            raise SettingError("refresh", "needs method.self_imitation, whose buffer it draws on")
        if self.shaping and not self.gamma:
            raise SettingError("shaping", "needs a gamma above 0")
        fits_values = self.pretraining and self.pretraining.loss != "actions"
        if fits_values and self.normalise_rewards == "returns":
            raise SettingError("normalise_rewards", "would undo the values that pretraining fits")
        return self

    def check_fit(self, spec: Spec) -> None:
        super().check_fit(spec)
        if self.pretraining:
            self.pretraining.check_memory(self.networks(spec)[0])
        sure: Any
        for name, sure in (("advice", self.advice), ("shaping", self.shaping)):
            if sure and not spec.options and sure.confidence != type(sure)().confidence:
                raise SettingError(f"{name}.confidence", "needs discrete actions")
        if self.transfer:
            copied = self.layers_through(spec, self.transfer.up_to, "transfer.up_to")
            frozen = self.layers_through(spec, self.transfer.freeze, "transfer.freeze")
            if frozen > copied or frozen == len(self.networks(spec)[0].shapes):
                reason = "should be a layer that is copied, and not the output"
                raise SettingError("transfer.freeze", reason)

    def layers_through(self, spec: Spec, last: str | None, key: str = "") -> int:
        """How many of the policy's layers lie at or below the named one."""
        names = self.networks(spec)[0].layer_names
        if last is None:
            return 0
        if last.lower() not in names:
            raise SettingError(
                key, f"unknown layer {last!r}; {suggest(last, dict.fromkeys(names))}"
            )
        return len(names) - names[::-1].index(last.lower())
