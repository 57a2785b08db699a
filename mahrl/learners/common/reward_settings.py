"""The keys that decide what a gradient learner is paid."""

from typing import Annotated, Literal

from pydantic import Field

from mahrl.core.schedule import Rate
from mahrl.core.spec import Spec
from mahrl.domains.base import DomainSettings
from mahrl.domains.skills import with_skills
from mahrl.errors import SettingError, suggest
from mahrl.optimizer import Archive
from mahrl.schema import (
    REPLACED,
    Amount,
    Count,
    Number,
    Positive,
    Settings,
    Share,
    Whole,
    Widths,
    expecting,
    key,
)

SCRIPT, SCRIPT_EPISODES = "script", 20

Episodes = Annotated[
    Count | Annotated[tuple[Whole, ...], Field(min_length=1)] | None,
    expecting("a number of episodes, or a list of their numbers"),
]


class Demonstrations(Settings):
    source: str = key(..., "A folder from `mahrl demos record`, or `script` for the domain's own.")
    episodes: Episodes = key(
        None, "The first so many, or a list of numbers. Null is all, or for `script`, 20."
    )

    def check_fit(self, spec: Spec) -> None:
        if self.source.lower() == SCRIPT and not spec.has_script:
            raise SettingError(
                "source", "the domain has no script; name a folder of demonstrations"
            )

    def consult(self, archive: Archive) -> None:
        if self.source.lower() != SCRIPT:
            archive.demonstrations(self.source, self.episodes)


class RewardSettings(Settings):
    dense_rewards: Annotated[dict[str, Number], REPLACED] = key(
        {}, "Skill rewards added to each agent's own, with their weights: `{go_to_A: 0.1}`."
    )
    reward_weight: Amount = key(1.0, "The weight of the domain's own reward beside them.")
    team_reward: Share = key(
        0.0, "The share of each agent's reward that is replaced by the mean over its side."
    )
    reward_mode: Literal["raw", "sign", "log"] = key(
        "raw", "What is learned from: r, sign(r), or sign(r) ln(1 + |r|). Scores are always raw."
    )
    reward_bonus: Amount = key(0.0, "Then sign(r) times this is added.")

    def paying(self, domain: DomainSettings) -> DomainSettings:
        """The domain, made to report the skill rewards if they are needed."""
        return with_skills(domain, None) if self.dense_rewards else domain

    def check_fit(self, spec: Spec) -> None:
        super().check_fit(spec)
        for name in self.dense_rewards:
            if name not in spec.skill_names:
                hint = suggest(name, spec.skill_names) if spec.skills else "the domain has none"
                raise SettingError(f"dense_rewards.{name}", f"unknown skill; {hint}")


class Curiosity(Settings):
    weight: Positive = key(
        0.01, "Eta: the bonus is this times half the forward model's squared error."
    )
    features: Count = key(32, "The size of the learned encoding.")
    hidden: Widths = key((64,), "The hidden layers of the encoder and of both models.")
    forward_share: Share = key(0.2, "The forward model's share of the loss.")
    rate: Rate = key(3e-3, "The learning rate (Adam).")
    batch: Count = key(256, "Rows in an update. Each segment is learned from once.")


class DistanceReward(Settings):
    weight: Positive = key(1.0, "The bonus is this times exp(-2 d^2).")
    features: Count = key(8, "The size of the embedding, in which d is measured.")
    hidden: Widths = key((64,), "The encoder's hidden layers.")
    encoder: Literal["dense", "gru", "lstm"] = key("dense", "With a cell, it embeds the past too.")
    noise: Positive = key(0.3, "The deviation of the noise in a copy, as networks see values.")
    rate: Rate = key(1e-3, "The learning rate (Adam).")
    batch: Count = key(128, "Pairs of each kind in an update.")
    updates: Count = key(50, "Updates each time that the encoder is trained.")
    every: Count = key(50, "Generations between those times.")
    recompute: bool = key(False, "After each, recompute the bonuses that replay holds.")
