"""Rates that change along a run."""

import math
from typing import Annotated, Any, Literal

from pydantic import TypeAdapter, WrapValidator

from mahrl.errors import SettingError
from mahrl.schema import Amount, Count, Positive, Settings, Share, key


class Schedule(Settings):
    """`start` times a factor, where d is the share of the horizon spent and T the temperature."""

    start: Amount = key(..., "The value that the factor multiplies.")
    kind: Literal["linear", "log", "square", "power", "annealing", "geometric"] = key(
        "linear",
        "The factor: 1 - Td; (1 - ln(1 + d))^T; (1 - d)^2; (1 - d)^T; T / ln(round + 2); T^round.",
    )
    temperature: Positive = key(1.0, "T.")
    floor: Amount = key(0.0, "The value never falls below this.")
    frames: Count | None = key(None, "The horizon; null is `horizon`, or else the budget.")
    per: Literal["generation", "episode"] = key("generation", "What counts as a round.")

    @property
    def needs_horizon(self) -> bool:
        return self.frames is None and self.kind not in ("annealing", "geometric")

    def at(self, spent: float, rounds: int) -> float:
        d, t = min(spent, 1.0), self.temperature
        match self.kind:
            case "linear":
                factor = 1 - t * d
            case "log":
                factor = (1 - math.log(1 + d)) ** t
            case "square":
                factor = (1 - d) ** 2
            case "power":
                factor = (1 - d) ** t
            case "annealing":
                factor = t / math.log(rounds + 2)
            case "geometric":
                factor = t**rounds
        return max(self.start * factor, self.floor)

    def check(self) -> None:
        if self.kind == "geometric" and self.temperature >= 1:
            raise SettingError("temperature", "should be below 1 in a geometric schedule")
        if self.kind == "square" and self.temperature != 1:
            raise SettingError("temperature", "has no part in a square schedule; use kind: power")
        if self.floor > self.start:
            raise SettingError("floor", "should be at most `start`")


def _number_or_schedule(number: Any) -> WrapValidator:
    """Checks a value as the one form that it is meant as, which gives one clear message."""

    def validate(value: Any, _: Any) -> Any:
        if not isinstance(value, dict | Schedule):
            return TypeAdapter(number).validate_python(value)
        schedule = Schedule.model_validate(value)
        schedule.check()
        TypeAdapter(number).validate_python(schedule.start)
        return schedule

    return WrapValidator(validate)


Rate = Annotated[float | Schedule, _number_or_schedule(Amount)]
Chance = Annotated[float | Schedule, _number_or_schedule(Share)]
