"""The one loop. It knows no method, no domain and no file."""

import hashlib
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass

import numpy as np

from mahrl import scores
from mahrl.arrays import Metrics, Parameters, State
from mahrl.config.schema import Config
from mahrl.errors import RunError
from mahrl.jobs import Job, Result
from mahrl.rollout.executor import Executor
from mahrl.seeds import episode_seeds

TRAINING_PER_VALIDATION = 4  # frames, unless `validation.every` is set


@dataclass
class Counters:
    frames: int = 0
    generations: int = 0
    validated_at: int = 0  # the generation of the latest validation
    validation_due: int = 0  # in frames
    kept_at: int = 0  # the frame at which the kept team was chosen
    kept_score: float | None = None


class Loop:
    """Ask the optimizers for teams, play them, tell the optimizers, and keep the best team."""

    def __init__(self, config: Config, executor: Executor) -> None:
        self.config, self.executor = config, executor
        self.plan = config.method.plan()
        self._rng = np.random.default_rng(config.seed)
        self.optimizers = config.method.optimizers(config.spec, self._rng, config.device)
        self.counters = Counters()
        self.kept = self.champion()
        self._seconds: Metrics = {}

    def generation(self) -> Metrics:
        """One round. Learning overlaps the rollouts, so it sees their data a round later."""
        config, counters, optimizers = self.config, self.counters, self.optimizers.values()
        rng = self._rng
        self._seconds = {}
        with self._timed("ask"):
            parameters = {k: v for each in optimizers for k, v in each.ask(rng).items()}
            self._submit(self.plan.job(parameters, config.seed, counters.generations))
        with self._timed("update"):
            for optimizer in optimizers:
                optimizer.update(rng)
        with self._timed("rollout"):
            result = self._collect()
        with self._timed("tell"):
            for optimizer in optimizers:
                optimizer.tell(result, rng)
        counters.frames += result.frames
        counters.generations += 1

        metrics = scores.tagged("train", scores.means(result))
        for optimizer in optimizers:
            metrics |= optimizer.metrics()
        if self._validation_is_due():
            with self._timed("validation"):
                metrics |= self.validate()
        return metrics | scores.tagged("seconds", self._seconds)

    def _validation_is_due(self) -> bool:
        counters, every = self.counters, self.config.validation.every
        if every is None:
            return counters.frames >= counters.validation_due
        return counters.generations % every == 0

    def validate(self) -> Metrics:
        """Score the present champion, and keep it unless an earlier one did better."""
        counters, champion = self.counters, self.champion()
        seeds = episode_seeds(self.config.seed, "validation", 0, self.config.validation.episodes)
        result = self.play(Job.greedy(champion, seeds))
        metrics = scores.means(result)
        counters.frames += result.frames
        counters.validated_at = counters.generations
        counters.validation_due = counters.frames + TRAINING_PER_VALIDATION * result.frames
        if counters.kept_score is None or metrics["return"] >= counters.kept_score:
            self.kept = champion
            counters.kept_score, counters.kept_at = metrics["return"], counters.frames
        return scores.tagged("validation", metrics | {"kept_return": counters.kept_score})

    def champion(self) -> Parameters:
        return {k: v for each in self.optimizers.values() for k, v in each.champion().items()}

    def play(self, job: Job) -> Result:
        self._submit(job)
        return self._collect()

    def _submit(self, job: Job) -> None:
        self.executor.submit(job.split(len(self.config.spec.agents)))

    def _collect(self) -> Result:
        result = self.executor.collect()
        if not np.isfinite(result.returns).all():
            episode, agent = np.argwhere(~np.isfinite(result.returns))[0]
            name, value = self.config.spec.agents[agent], result.returns[episode, agent]
            raise RunError(
                f"non-finite fitness: {name}'s return in {self.config.domain.id} is {value}"
            )
        return result

    @contextmanager
    def _timed(self, phase: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._seconds[phase] = time.perf_counter() - start

    def learned(self) -> dict[str, Parameters]:
        return {name: optimizer.learned() for name, optimizer in self.optimizers.items()}

    def set_learned(self, learned: dict[str, Parameters]) -> None:
        for name, optimizer in self.optimizers.items():
            optimizer.set_learned(learned[name])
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
            "generator": self._rng.bit_generator.state,
            "kept": self.kept,
            "learned": self.learned(),
            "optimizers": {name: each.state() for name, each in self.optimizers.items()},
        }

    def load(self, state: State) -> None:
        self.set_learned(state["learned"])
        for name, optimizer in self.optimizers.items():
            optimizer.load(state["optimizers"][name])
        self._rng.bit_generator.state = state["generator"]
        self.counters, self.kept = Counters(**state["counters"]), state["kept"]
