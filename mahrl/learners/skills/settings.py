"""The keys of the skills."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import field_validator, model_validator

from mahrl.core.schedule import Rate
from mahrl.core.spec import Spec
from mahrl.errors import refuse_unknown
from mahrl.learners.off_policy.ddpg import DDPGSettings
from mahrl.learners.off_policy.sac import SACSettings
from mahrl.learners.off_policy.settings import BatchSettings
from mahrl.learners.off_policy.td3 import TD3Settings
from mahrl.networks.dense import Dense
from mahrl.schema import (
    REPLACED,
    Amount,
    Count,
    Positive,
    Settings,
    Share,
    Whole,
    Widths,
    changed,
    key,
)

_LEARNERS: dict[str, type[Settings]] = {
    "td3": TD3Settings,
    "ddpg": DDPGSettings,
    "sac": SACSettings,
}
_ALWAYS_USED = ("learner", "rewards", "opaque", "shared_by", "hidden", "focused")


class SkillSettings(TD3Settings, SACSettings, BatchSettings):
    learner: Literal["td3", "ddpg", "sac", "random"] = key(
        "td3", "How skills learn; `random` ones keep their first weights."
    )
    rewards: str | None = key(
        None, "A function, `my_file.py:name`, that gives skill rewards for an unchanged env."
    )
    opaque: bool = key(
        False, "Meet a compiled domain as a plain env: each skill sees the whole observation."
    )
    shared_by: Literal["all", "type"] = key(
        "all", "One set of skills for all agents, or one for each agent type."
    )
    hidden: Widths = key((32,), "The hidden layers of each skill's networks.")
    focused: bool | None = key(
        None, "See only the channel's strongest reading; null means on the rover."
    )
    recorded_episodes: Count = key(
        1, "How many of each team's episodes explore and enter the replay buffer."
    )
    practice_teams: Whole = key(
        0, "Further teams in a generation, each playing one skill alone; the skills take turns."
    )
    freeze_after: Whole | None = key(
        None, "The frame from which skills no longer learn or explore."
    )
    source: str | None = key(None, "Another run's folder: start from its skills of the same names.")
    stand_ins: Annotated[dict[str, str], REPLACED] = key(
        {}, "For a skill that `source` lacks, the one to copy, such as `{go_to_C: go_to_A}`."
    )
    reward_scale: Positive = key(1.0, "Skill rewards are multiplied by this, once normalised.")
    normalise_rewards: bool | None = key(
        None,
        "Centre each skill's rewards and divide them by their running deviation; null means on, "
        "except for a built-in domain's own skills.",
    )
    first_updates: Whole = key(
        800, "Extra updates, since selectors cannot be ranked until skills work."
    )
    first_frames: Count = key(60_000, "The training frames that those are spread over.")
    gamma: Share = changed(BatchSettings, "gamma", 0.5)
    critic_rate: Rate = changed(TD3Settings, "critic_rate", 1e-2)
    actor_rate: Rate = changed(TD3Settings, "actor_rate", 5e-3)
    tau: Share = changed(TD3Settings, "tau", 0.02)
    noise: Rate = changed(TD3Settings, "noise", 0.5)
    saturation_penalty: Amount = changed(TD3Settings, "saturation_penalty", 0.003)
    temperature: Positive = changed(SACSettings, "temperature", 0.1)
    batch: Count = changed(BatchSettings, "batch", 128)
    buffer: Count = changed(BatchSettings, "buffer", 50_000)
    updates_per_frame: Amount = changed(BatchSettings, "updates_per_frame", 0.0003)

    @field_validator("source")
    @classmethod
    def _from_the_working_folder(cls, source: str | None) -> str | None:
        return None if source is None else str(Path(source).expanduser().absolute())

    @model_validator(mode="after")
    def _keys_have_a_use(self) -> Self:
        if self.learner == "random":
            unused = type(self).model_fields.keys() - _ALWAYS_USED
        else:
            others = {name for each in _LEARNERS.values() for name in each.model_fields}
            unused = others - {"noise", *_LEARNERS[self.learner].model_fields}
        if not self.normalise_rewards:  # to be without it suits every learner
            unused -= {"normalise_rewards"}
        self.refuse_unused(
            sorted(unused), f"has no use with method.skills.learner: {self.learner}; remove it"
        )
        if self.source is None:
            self.refuse_unused(["stand_ins"], "has no use without method.skills.source")
        return self

    def check_fit(self, spec: Spec) -> None:
        self.focuses(spec)
        for name in self.stand_ins:
            refuse_unknown(name, spec.skill_names, f"stand_ins.{name}", "unknown skill")

    @property
    def last_frame(self) -> int | None:
        """When learning stops, if it does."""
        return 0 if self.learner == "random" else self.freeze_after

    def normalised_skills(self, spec: Spec) -> list[bool]:
        given = self.normalise_rewards
        return [s.has_units or not spec.is_scaled if given is None else given for s in spec.skills]

    def normalises_rewards(self, spec: Spec) -> bool:
        return any(self.normalised_skills(spec))

    def focuses(self, spec: Spec) -> bool:
        return spec.reads_channels("focused", self.focused)

    def build(self, inputs: int, outputs: int) -> Dense:
        return Dense((inputs, *self.hidden, outputs))
