"""The one loop. It knows no method, no domain and no file."""

import hashlib
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace

import numpy as np

from mahrl import scores
from mahrl.arrays import Metrics, Parameters, State
from mahrl.config.schema import TRAINING_PER_VALIDATION, Config
from mahrl.context import Clock, Context
from mahrl.jobs import Job, Result
from mahrl.optimizer import Optimizer
from mahrl.rollout.executor import Executor
from mahrl.seeds import episode_seeds

log = logging.getLogger(__name__)


@dataclass
class Counters(Clock):
    validated_at: int = 0  # the generation of the latest validation
    validation_due: int = 0  # in frames
    kept_at: int = 0  # the frame at which the kept team was chosen
    kept_score: float | None = None
    longest: int = 0  # episode, in training and validation


class Loop:
    """Ask the optimizers for teams, play them, tell the optimizers, and keep the best team."""

    def __init__(self, config: Config, executor: Executor) -> None:
        self.config, self.executor, self.plan = config, executor, config.plan()
        self.counters, horizon = Counters(), config.schedule_horizon
        rng = np.random.default_rng(config.seed)
        self._context = Context(
            rng, config.device, self.counters, horizon.frames, horizon.generations
        )
        self.optimizers = config.method.optimizers(config.spec, self._context)
        self.kept = self.champion()
        self._seconds: Metrics = {}

    def generation(self) -> Metrics:
        """One round. `update` overlaps the rollouts, and sees their data a round later."""
        counters, optimizers = self.counters, self.optimizers.values()
        self._seconds = {}
        with self._timed("ask"):
            parameters = {k: v for each in optimizers for k, v in each.ask().items()}
            job = self.plan.job(parameters, self.config.seed, counters)
            self._submit(job := self._within_budget(job, reserve=self._validation_episodes()))
        with self._timed("update"):
            for optimizer in optimizers:
                optimizer.update()
        with self._timed("rollout"):
            result = self.plan.advance(played := self.executor.collect())
        with self._timed("tell"):
            for optimizer in optimizers:
                optimizer.tell(result)
        self._count(job, played)
        counters.generations += 1
        counters.episodes += len(played.lengths)
        for optimizer in optimizers:
            self._run_errands(optimizer)

        metrics = scores.tagged("train", scores.means(result))
        for optimizer in optimizers:
            metrics |= optimizer.metrics()
        if self._validation_is_due():
            with self._timed("validation"):
                metrics |= self.validate()
        if counters.kept_score is None:  # there is nothing yet to compare a champion with
            self.kept, counters.kept_at = self.champion(), counters.frames
        return metrics | scores.tagged("seconds", self._seconds)

    def _run_errands(self, optimizer: Optimizer) -> None:
        while job := optimizer.errand():
            job = self._within_budget(job, reserve=self._validation_episodes())
            if job.steps == 0:
                return
            with self._timed("errands"):
                optimizer.debrief(result := self.play(job))
            self.counters.frames += result.frames

    def _validation_is_due(self) -> bool:
        counters, settings = self.counters, self.config.validation
        if settings.every:
            return counters.generations % settings.every == 0
        first_due = TRAINING_PER_VALIDATION * settings.episodes * self._episode_steps()
        due = counters.validation_due if counters.validated_at else first_due
        return counters.frames >= due and self._validation_episodes() == settings.episodes

    def _validation_episodes(self) -> int:
        if self.counters.validated_at:
            return self.config.validation.episodes
        return self.config.validation_episodes(self._episode_steps())

    def _episode_steps(self) -> int:
        """The most that an episode is expected to take."""
        stated, longest = self.config.spec.steps, self.counters.longest
        return max(stated, longest) if stated else max(2 * longest, 1)

    def validate(self) -> Metrics:
        """Score the present champion, and keep it unless an earlier one did better."""
        counters, champion = self.counters, self.champion()
        seeds = episode_seeds(self.config.seed, "validation", 0, self._validation_episodes())
        job = self._within_budget(Job.greedy(champion, seeds), reserve=0)
        if job.most_steps == 0:  # episodes of unknown length have used up the budget
            return {}
        result = self.play(job)
        whole = self._count(job, result)
        counters.validated_at = counters.generations
        counters.validation_due = counters.frames + TRAINING_PER_VALIDATION * result.frames
        metrics = scores.means(result)
        if counters.kept_score is None or (whole and metrics["return"] >= counters.kept_score):
            self.kept, counters.kept_at = champion, counters.frames
            counters.kept_score = metrics["return"] if whole else None
        if not whole or counters.kept_score is None:
            return {}
        return scores.tagged("validation", metrics | {"kept_return": counters.kept_score})

    def rescore_kept(self) -> None:
        """Validate the kept team again, since the world may have changed."""
        counters = self.counters
        seeds = episode_seeds(self.config.seed, "validation", 0, self._validation_episodes())
        job = self._within_budget(Job.greedy(self.kept, seeds), reserve=0)
        counters.kept_score = None
        if job.most_steps != 0 and self._count(job, result := self.play(job)):
            counters.kept_score = scores.means(result)["return"]

    def round_frames(self) -> int:
        """The most that the next generation and its validation are expected to take."""
        steps = self._episode_steps()
        return self.plan.most_frames(steps) + self._validation_episodes() * steps

    def _within_budget(self, job: Job, reserve: int) -> Job:
        """The job, limited so that with `reserve` more episodes it cannot pass the budget."""
        budget = self.config.budget.frames
        if budget is None or job.segment:
            return job
        room = (budget - self.counters.frames) // (job.seeds.size + reserve)
        if job.flashback:
            return replace(
                job, flashback=replace(job.flashback, steps=min(job.steps or room, room))
            )
        return replace(job, most_steps=room)

    def _count(self, job: Job, result: Result) -> bool:
        """Returns whether every episode ran to its own end."""
        counters, longest = self.counters, int(result.lengths.max(initial=0))
        counters.frames += result.frames
        in_flight = int(result.carry["times"].max()) if result.carry else 0
        counters.longest = max(counters.longest, longest, in_flight)
        if longest == job.most_steps != self.config.spec.steps:
            log.warning(
                "budget.frames left room for episodes of only %d steps, and cut some", longest
            )
            return False
        return True

    def champion(self) -> Parameters:
        return {k: v for each in self.optimizers.values() for k, v in each.champion().items()}

    def play(self, job: Job) -> Result:
        self._submit(job)
        return self.executor.collect()

    def _submit(self, job: Job) -> None:
        batch = self.config.worlds[job.world].batch_episodes(self.config.spec)
        self.executor.submit(job.split(batch, self.executor.width))

    @contextmanager
    def _timed(self, phase: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._seconds[phase] = self._seconds.get(phase, 0) + time.perf_counter() - start

    def learned(self) -> dict[str, Parameters]:
        return {name: optimizer.learned() for name, optimizer in self.optimizers.items()}

    def set_learned(self, learned: dict[str, Parameters]) -> None:
        for name, optimizer in self.optimizers.items():
            optimizer.set_learned(learned.get(name, {}))
        self.kept = self.champion()

    def digest(self) -> str:
        digest = hashlib.sha256()
        for parameters in self.learned().values():
            for array in parameters.values():
                digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def state(self) -> State:
        return {
            "counters": asdict(self.counters),
            "generator": self._context.rng.bit_generator.state,
            "kept": self.kept,
            "learned": self.learned(),
            "optimizers": {name: each.state() for name, each in self.optimizers.items()},
            "plan": self.plan.state(),
        }

    def load(self, state: State) -> None:
        self.set_learned(state["learned"])
        for name, optimizer in self.optimizers.items():
            optimizer.load(state["optimizers"][name])
        self.plan.load(state["plan"])
        self._context.rng.bit_generator.state = state["generator"]
        self._context.clock = self.counters = Counters(**state["counters"])
        self.kept = state["kept"]
