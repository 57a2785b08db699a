"""The whole config."""

from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import SerializeAsAny

from mahrl.core.findings import Findings
from mahrl.core.spec import Spec
from mahrl.domains.base import DomainSettings
from mahrl.jobs import World
from mahrl.methods.base import Method
from mahrl.plans import Plan
from mahrl.schema import Count, Number, Positive, Settings, Whole, expecting, key, section

MAY_CHANGE_ON_RESUME = (
    *("budget", "horizon", "workers", "executor", "ray_address", "device"),
    *("worker_timeout", "checkpoint"),
)
TRAINING_PER_VALIDATION = 4  # frames, unless `validation.every` is set

Workers = Annotated[Literal["auto"] | Whole, expecting("auto or a whole number, 0 or more")]


class Budget(Settings):
    frames: Count | None = key(None, "Steps of one environment, in training and validation.")
    seconds: Positive | None = key(None, "Wall-clock time.")
    generations: Count | None = key(None, "Rounds of the loop.")
    score: Number | None = key(None, "The kept team's mean return on validation episodes.")


class Horizon(Settings):
    frames: Count | None = key(None, "The frames that schedules run over.")
    generations: Count | None = key(None, "Or else, the generations.")


class Validation(Settings):
    episodes: Count = key(
        10, "Episodes, the same each time, on which champions are compared; 400 on the rover."
    )
    most_episodes: Count = key(
        80, "Without `every`, `episodes` doubles after every sixth validation, up to so many."
    )
    every: Count | None = key(
        None, "Generations between validations; null spends about a fifth of the frames on them."
    )


class Test(Settings):
    __test__ = False  # for pytest

    episodes: Count = key(100, "Held-out episodes at the end; 1,000 on the rover.")
    interval_episodes: Count = key(
        10, "Held-out episodes at frame 0 and at intervals; 100 on the rover."
    )
    every: Count | None = key(
        None,
        "Frames between tests; null is a twentieth of `budget.frames`, or without that budget, "
        "a quarter of the frames so far.",
    )
    render: Literal["gif", "png"] | None = key(
        None, "At each test, also draw an episode into `renders/`, as `gif` or `png`."
    )
    domain: dict[str, Any] = key({}, "Domain keys that differ for tests and `eval`.")


class Checkpoint(Settings):
    seconds: Positive = key(60.0, "The time between checkpoints.")
    generations: Count | None = key(None, "Also write one every so many generations.")


class Config(Settings):
    seed: Whole = key(1, "Every random stream derives from it.")
    workers: Workers = key(
        "auto", "Rollout processes; 0 runs in this process; `auto` is one for each useful core."
    )
    worker_timeout: Positive = key(600.0, "Seconds that one job may take, compiling included.")
    executor: Literal["pipes", "ray"] = key("pipes", "How jobs reach the workers.")
    ray_address: str | None = key(None, "The cluster's HOST:PORT; null takes `RAY_ADDRESS`.")
    device: Literal["cpu", "cuda"] = key("cpu", "Where gradient learners run.")
    domain: SerializeAsAny[DomainSettings] = key(..., "The world.")
    method: SerializeAsAny[Method] = key(..., "How the team learns.")
    budget: Budget = section(Budget, "The first one reached ends the run; null removes one.")
    horizon: Horizon = section(Horizon, "What schedules run over, if not the budget.")
    play: Literal["auto", "greedy", "sampled"] = key(
        "auto",
        "How a trained stochastic policy acts: `greedy` takes its likeliest action, `sampled` "
        "draws one, and `auto` keeps the way that validates better.",
    )
    validation: Validation = section(Validation, "How the kept team is chosen.")
    test: Test = section(Test, "Held-out scores, which never influence the run.")
    checkpoint: Checkpoint = section(
        Checkpoint, "Checkpoints, besides those at the start, the end, Ctrl-C and SIGTERM."
    )
    init_from: str | None = key(None, "Another run's folder: start from what that run learned.")

    _test_world: DomainSettings | None = None  # `resolve` sets it
    _findings: Findings | None = None

    @cached_property
    def worlds(self) -> dict[World, DomainSettings]:
        """The domains that are played, with what the method adds to them."""
        train = self.method.world(self.domain)
        return {
            "train": train,
            "test": self.method.world(self._test_world) if self._test_world else train,
        }

    def given(self, findings: Findings) -> Config:
        """With the same keys, and worlds that heed what a survey found."""
        copy = self.model_copy()
        vars(copy).pop("spec", None)
        vars(copy)["worlds"] = {name: each.given(findings) for name, each in self.worlds.items()}
        copy._findings = findings
        return copy

    @property
    def findings(self) -> Findings | None:
        """None unless the domain has been surveyed."""
        return self._findings

    @cached_property
    def spec(self) -> Spec:
        return self.worlds["train"].spec()

    def plan(self) -> Plan:
        return self.method.plan(self.spec)

    @property
    def schedule_horizon(self) -> Horizon:
        given = self.horizon if self.horizon.frames or self.horizon.generations else self.budget
        return Horizon(frames=given.frames, generations=given.generations)
