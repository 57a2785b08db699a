"""What the loop shares with its optimizers."""

from dataclasses import dataclass, field

from numpy.random import Generator

from mahrl.core.schedule import Schedule


@dataclass
class Clock:
    frames: int = 0
    generations: int = 0
    episodes: int = 0  # finished in training


@dataclass
class Context:
    rng: Generator  # the source of all an optimizer's randomness
    device: str = "cpu"
    clock: Clock = field(default_factory=Clock)
    frame_horizon: int | None = None  # what schedules run over
    generation_horizon: int | None = None

    def now(self, rate: float | Schedule) -> float:
        """A rate's present value."""
        if not isinstance(rate, Schedule):
            return rate
        clock, frames = self.clock, rate.frames or self.frame_horizon
        spent = (
            clock.frames / frames if frames else clock.generations / (self.generation_horizon or 1)
        )
        return rate.at(spent, clock.episodes if rate.per == "episode" else clock.generations)
