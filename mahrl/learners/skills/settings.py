"""The keys of the skills."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from mahrl.core.schedule import Rate, Schedule
from mahrl.core.spec import Spec
from mahrl.errors import InputError, SettingError, refuse_unknown
from mahrl.learners.off_policy.ddpg import DDPGSettings
from mahrl.learners.off_policy.sac import SACSettings
from mahrl.learners.off_policy.settings import BatchSettings
from mahrl.learners.off_policy.td3 import TD3Settings
from mahrl.methods.base import unless_bounded_box
from mahrl.networks.dense import Dense
from mahrl.policies.bins import Bins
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
from mahrl.system import plugins

MAIN_TASK = "main_task"
MOST_DISCOVERED = 32  # by default


class HeadSettings(Settings):
    """The keys of `dqn` skills alone."""

    bins: Annotated[Count, Field(ge=2, le=255)] = key(
        5, "For `dqn`: the levels that each continuous action value can take."
    )
    discovered: Annotated[Whole, Field(le=1024)] | None = key(
        None,
        "For `dqn`: the most skills to discover. Null is none if there are skill rewards, and else "
        "three for each observed value, up to 32.",
    )
    action_gap: Annotated[Share, Field(lt=1)] = key(
        0.5, "For `dqn`: the share of an action's shortfall from the best that its target loses."
    )
    main_task: bool = key(True, "For `dqn`: add a skill that learns from the domain's own reward.")
    main_gamma: Share = key(0.97, "That skill's discount.")


_OWN_KEYS: dict[str, set[str]] = {
    "td3": {*TD3Settings.model_fields, "focused"},
    "ddpg": {*DDPGSettings.model_fields, "focused"},
    "sac": {*SACSettings.model_fields, "noise", "focused"},
    "dqn": {*HeadSettings.model_fields, "critic_rate", "tau", "noise"},
}
_ALWAYS_USED = (
    "learner",
    "rewards",
    "given",
    "scripts",
    "opaque",
    "shared_by",
    "hidden",
    "focused",
)
_NEEDS_SKILLS = (
    "has no skills to learn. Use dqn, which discovers some; or have each step's infos[agent] hold "
    "skill_rewards, a reward for each skill's name; or set method.skills.rewards to "
    "my_file.py:function"
)
# They take the place of the defaults below.
DQN_DEFAULTS: dict[str, Any] = {
    "shared_by": "type",
    "hidden": (128, 128),
    "gamma": 0.8,
    "critic_rate": Schedule(start=3e-3, floor=5e-4),
    "tau": 0.1,
    "noise": 0.25,
    "batch": 256,
    "buffer": 100_000,
    "first_updates": 0,
    "updates_per_frame": 0.0,
    "root_updates": 12.0,
}


class SkillSettings(HeadSettings, TD3Settings, SACSettings, BatchSettings):
    learner: Literal["dqn", "td3", "ddpg", "sac", "random"] | None = key(
        None,
        "How skills learn; `random` ones keep their first weights. Null is `td3` on the rover, or "
        "with a key that only it has, or under selectors other than `ppo` where it can run; else "
        "`dqn`, which changes some defaults.",
    )
    rewards: str | None = key(
        None, "A function, `my_file.py:name`, that gives skill rewards for an unchanged env."
    )
    given: bool = key(True, "Learn the skills that the domain gives rewards for.")
    scripts: Annotated[dict[str, str], REPLACED] = key(
        {}, "Skills that need no learning, each a function: `{wait: my_file.py:wait}`."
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
    root_updates: Amount = key(
        0.0, "Further updates: this many times the square root of the frames."
    )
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
        if self.learner is None:
            return self
        if self.learner == "random":
            unused = type(self).model_fields.keys() - _ALWAYS_USED
        else:
            unused = set().union(*_OWN_KEYS.values()) - _OWN_KEYS[self.learner]
        if not self.main_task:
            self.refuse_unused(["main_gamma"], "has no use without method.skills.main_task")
        if not self.normalise_rewards:  # to be without it suits every learner
            unused -= {"normalise_rewards"}
        self.refuse_unused(
            sorted(unused), f"has no use with method.skills.learner: {self.learner}; remove it"
        )
        if self.source is None:
            self.refuse_unused(["stand_ins"], "has no use without method.skills.source")
        return self

    def suited_to(self, spec: Spec, prefers_actors: bool) -> Self:
        """With its learner chosen, and that learner's defaults."""
        given = self.given_keys()
        learner, of_dqn = self.learner, given.keys() & HeadSettings.model_fields
        if learner is None:
            of_td3 = given.keys() & _OWN_KEYS["td3"] - _OWN_KEYS["dqn"]
            can_run = spec.skills and not (unless_bounded_box(spec) or of_dqn)
            learner = "td3" if can_run and (of_td3 or prefers_actors) else "dqn"
        if learner == "dqn":
            given = DQN_DEFAULTS | given
        return self.model_validate(given | {"learner": learner})

    def slots(self, spec: Spec) -> int:
        """How many skills can be discovered."""
        if self.discovered is not None or self.learner != "dqn" or spec.skills:
            return self.discovered or 0
        return min(3 * spec.observation_size, MOST_DISCOVERED)

    def more_options(self, spec: Spec) -> list[str]:
        """The skills besides those that have rewards in the domain."""
        discovered = [f"discovered_{i}" for i in range(self.slots(spec))]
        return [
            *discovered,
            *[MAIN_TASK] * (self.learner == "dqn" and self.main_task),
            *self.scripts,
        ]

    def check_fit(self, spec: Spec) -> None:
        self.focuses(spec)
        if self.learner != "dqn" and (objection := unless_bounded_box(spec)):
            raise SettingError("learner", f"{self.learner} {objection}; use dqn")
        names = [*spec.skill_names, *self.more_options(spec)]
        if len(names) == len(self.scripts):
            raise SettingError("learner", _NEEDS_SKILLS)
        for name in {name for name in names if names.count(name) > 1}:
            raise SettingError("", f"two skills are called {name}; rename one")
        if not spec.continuous:
            self.refuse_unused(["bins"], "has no use, as this domain has no continuous actions")
        if self.slots(spec):
            self.refuse_unused(
                ["practice_teams"], "cannot practise skills that are yet to be found"
            )
        for name, function in self.scripts.items():
            try:
                plugins.load(function)
            except InputError as error:
                raise SettingError(f"scripts.{name}", str(error)) from None
        for name in self.stand_ins:
            refuse_unknown(name, spec.skill_names, f"stand_ins.{name}", "unknown skill")

    @property
    def last_frame(self) -> int | None:
        """When learning stops, if it does."""
        return 0 if self.learner == "random" else self.freeze_after

    def normalised_skills(self, spec: Spec) -> list[bool]:
        given = self.normalise_rewards
        given = True if given is None and self.learner == "dqn" else given
        return [s.has_units or not spec.is_scaled if given is None else given for s in spec.skills]

    def normalises_rewards(self, spec: Spec) -> bool:
        is_for_main_task = self.learner == "dqn" and self.normalise_rewards is not False
        return is_for_main_task or any(self.normalised_skills(spec))

    def focuses(self, spec: Spec) -> bool:
        return self.learner != "dqn" and spec.reads_channels("focused", self.focused)

    def build(self, inputs: int, outputs: int) -> Dense:
        return Dense((inputs, *self.hidden, outputs))

    def network(self, spec: Spec) -> Dense:
        """One skill's actor, or with `dqn`, the Q-network of them all."""
        if self.learner != "dqn":
            return self.build(spec.skill_width, spec.action_size)
        heads = len(spec.skills) + len(self.more_options(spec)) - len(self.scripts)
        outputs = (1 + Bins(spec, self.bins).size) * heads
        # Without the norm, values grow without bound where play has not yet been.
        return Dense((spec.observation_size, *self.hidden, outputs), layer_norm=True)

    def priors(self, spec: Spec) -> tuple[float, ...]:
        """The first weights of the features in `Skills.describe`. A useful skill is likelier."""
        return (0.0, 1.0) if self.learner == "dqn" else (0.0,) * spec.has_readings
