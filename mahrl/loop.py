"""The one loop. It knows no method, no domain and no file."""

import hashlib
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial

import numpy as np

from mahrl.config.schema import Config
from mahrl.core import scores
from mahrl.core.arrays import Metrics, Parameters, State
from mahrl.core.context import Context
from mahrl.domains.sides import ConflictWatch
from mahrl.errors import RunError
from mahrl.jobs import Job, Result
from mahrl.rollout.executor import Executor
from mahrl.training.budget import Counters, FrameBudget, Waves
from mahrl.training.validation import Validation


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
        if watch := ConflictWatch.of(config.domain, config.spec, config.findings):
            self.optimizers = self.optimizers | {"conflict_watch": watch}
        self.budget = FrameBudget(config.budget.frames, config.spec.steps, self.counters)
        self.validation = Validation(config, self.counters, self.budget, self.play)
        self.validation.keep_unseen(self.champion())
        self._seconds: Metrics = {}

    @property
    def kept(self) -> Parameters:
        return self.validation.kept

    def generation(self) -> Metrics:
        """One round. `update` overlaps the rollouts, and sees their data a round later."""
        counters, optimizers, validation = self.counters, self.optimizers.values(), self.validation
        self._seconds = {}
        with self._timed("ask"):
            reserve = self._make_room()
            parameters = _merged({name: each.ask() for name, each in self.optimizers.items()})
            extra_teams = [team for each in optimizers for team in each.extra_teams()]
            job = self.plan.job(parameters, self.config.seed, counters, extra_teams)
            waves = Waves(job, self.budget, reserve)
            self._submit(waves.next())
        with self._timed("update"):
            for optimizer in optimizers:
                optimizer.update()
        with self._timed("rollout"):
            result = self.plan.advance(played := self._collect(waves))
        with self._timed("tell"):
            for optimizer in optimizers:
                optimizer.tell(result)
        self.budget.count(played)
        counters.generations += 1
        counters.episodes += len(played.lengths)
        counters.mean_length = played.frames / job.seeds.size
        for optimizer in optimizers:
            optimizer.roll_out(partial(self._play_extra, reserve))

        metrics = scores.tagged("train", scores.means(result))
        for optimizer in optimizers:
            metrics |= optimizer.metrics()
        is_due = validation.is_due(counters.generations, counters.frames)
        if is_due and validation.most_frames() <= self.budget.room:
            with self._timed("validation"):
                metrics |= validation(self.champion())
        if not validation.scores:
            validation.keep_unseen(self.champion())
        return metrics | scores.tagged("seconds", self._seconds)

    def _collect(self, waves: Waves) -> Result:
        results = [self.executor.collect()]
        while waves.waiting:
            results.append(self.play(waves.next(spent=results[-1].frames)))
        return Result.join(results) if len(results) > 1 else results[0]

    def _play_extra(self, reserve: int, job: Job) -> Result | None:
        job = self.budget.shortened(job, reserve)
        if 0 in (job.steps, job.most_steps):
            return None
        with self._timed("extra_rollouts"):
            result = self.play(job)
        self.counters.frames += result.frames
        return result

    def _generation_frames(self) -> int:
        return self.plan.likely_frames(self.budget.most_steps, self.counters.mean_length)

    def is_unhindered(self) -> bool:
        """Whether the next round will be what it would be under any larger budget."""
        counters, validation, frames = self.counters, self.validation, self._generation_frames()
        is_due = validation.is_due(counters.generations + 1, counters.frames + frames)
        after = validation.most_frames() if is_due else validation.reserve()
        return frames + after <= self.budget.room

    def has_room(self) -> bool:
        """Whether there are frames for another generation, if only for a smaller one."""
        if self.is_unhindered() or not self.counters.generations:
            return True
        spare = self.budget.room - self.validation.reserve()
        least = self.plan.least_share * self._generation_frames()
        return spare >= least and spare > self.budget.slack

    def _make_room(self) -> int:
        """Size the next generation to the budget. Returns the frames that it must leave."""
        room, frames = self.budget.room, self._generation_frames()
        least = math.ceil(self.plan.least_share * frames)
        reserve = max(min(self.validation.reserve(), room - least), 0)
        self.plan.shrink(min((room - reserve) / frames, 1))
        return reserve

    def conclude(self) -> Metrics:
        """The last validation. Frames that are too few for a generation go to more episodes."""
        leave = None if self.has_room() else self.budget.slack
        is_new = self.validation.generation < self.counters.generations
        if is_new or (leave is not None and self.budget.room > leave):
            return self.validation(self.champion(), leave)
        return {}

    def rescore_kept(self) -> None:
        """Validate the kept team again, since the world may have changed."""
        if self.validation.scores:
            self.validation.forget_returns()
            self.validation(self.champion())

    def champion(self) -> Parameters:
        return _merged({name: each.champion() for name, each in self.optimizers.items()})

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
        self.validation.keep_unseen(self.champion())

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
            "validation": self.validation.state(),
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
        vars(self.counters).update(state["counters"])
        self.validation.load(state["validation"])


def _merged(offers: dict[str, Parameters]) -> Parameters:
    """The parameters of all the optimizers, by name."""
    merged: Parameters = {}
    for name, parameters in offers.items():
        for shared in merged.keys() & parameters.keys():
            first = next(each for each in offers if shared in offers[each])
            raise RunError(
                f"the optimizers {first!r} and {name!r} both give a parameter called {shared!r}; "
                "rename one of them"
            )
        merged |= parameters
    return merged
