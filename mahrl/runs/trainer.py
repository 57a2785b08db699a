"""Turns the loop until the budget ends, with the run's tests, logs and checkpoints."""

import logging
import threading
import time
from typing import Any

from mahrl import files, scores
from mahrl.arrays import Metrics, Parameters, State
from mahrl.errors import Interrupted
from mahrl.jobs import Job, Result
from mahrl.loop import Loop
from mahrl.runs import dashboard
from mahrl.runs.folder import Run
from mahrl.runs.gauges import Gauges
from mahrl.runs.metrics import MetricsLog, stride
from mahrl.runs.progress import Reporter
from mahrl.runs.team import Team
from mahrl.seeds import episode_seeds

log = logging.getLogger(__name__)

TESTS_IN_BUDGET = 20


class Trainer:
    """Goes on from `checkpoint` if there is one, dropping whatever the folder gained after it."""

    def __init__(
        self,
        run: Run,
        loop: Loop,
        stored_config: str,
        checkpoint: State | None,
        reporter: Reporter,
    ) -> None:
        self._stored_config = stored_config
        self._run, self._loop, self._reporter = run, loop, reporter
        self._config = loop.config
        self._test_due, self._started = 0, time.monotonic()
        self._tested: tuple[tuple[int, int], Result, Metrics] | None = None
        self._columns = loop.config.method.policy(loop.config.spec).columns()
        if checkpoint:
            loop.load(checkpoint["loop"])
            self._test_due = checkpoint["test_due"]
            self._started -= checkpoint["seconds"]
        for frames in run.team_frames():
            if frames >= loop.counters.frames:
                run.team_file(frames).unlink()
                for picture in run.renders_folder.glob(f"{frames}.*"):
                    picture.unlink()
        self._log = MetricsLog(run, checkpoint["log"] if checkpoint else None)
        self._summary = self._summarise("interrupted")

    def train(self, stop: threading.Event) -> None:
        try:
            self._checkpoint()
            self._turn(stop)
            self._checkpoint()
            if not self._is_spent():
                frames = self._loop.counters.frames
                raise Interrupted(f"interrupted at frame {frames:,}, with a checkpoint")
            self._finish()
        except Exception as error:
            log.info("the run failed", exc_info=True)
            failure = {"status": "failed", "error": str(error)}
            files.write_json(self._run.summary_file, self._summary | failure)
            raise
        finally:
            self._log.close()

    def _turn(self, stop: threading.Event) -> None:
        loop, counters, often = self._loop, self._loop.counters, self._config.checkpoint
        gauges = Gauges(loop.executor, counters.frames)
        while not (stop.is_set() or self._is_spent()):
            if counters.frames >= self._test_due:
                self._test(self._config.test.interval_episodes)
            self._log.commit()
            self._generation(gauges)
            self._reporter.advance(self._done(), counters.frames, counters.kept_score, gauges.rate)
            counted = often.generations and counters.generations % often.generations == 0
            if counted or time.monotonic() - self._checkpointed >= often.seconds:
                self._checkpoint()

    def _finish(self) -> None:
        """What follows the last checkpoint, so that a longer resume matches an unbroken run."""
        loop, counters = self._loop, self._loop.counters
        if counters.validated_at < counters.generations:
            self._record(loop.validate())
        test = self._test(self._config.test.episodes)
        self._write_teams()
        self._log.commit()
        summary = self._summarise("finished") | {"test": test}
        files.write_json(self._run.summary_file, summary)
        self._reporter.end_bar(finished=True)
        spent = f"{summary['frames']:,} frames in {summary['seconds']:.1f} s"
        self._reporter.say(f"Finished {spent}: {scores.describe(test)}")

    def _is_spent(self) -> bool:
        budget, counters = self._config.budget, self._loop.counters
        if budget.frames and counters.frames + self._loop.round_frames() > budget.frames:
            return True
        score = counters.kept_score
        if score is not None and budget.score is not None and score >= budget.score:
            return True
        return (self._done() or 0) >= 1

    def _done(self) -> float | None:
        """The largest share spent of the budgets that have one."""
        budget, counters = self._config.budget, self._loop.counters
        spent = (counters.frames, counters.generations, self._seconds())
        limits = (budget.frames, budget.generations, budget.seconds)
        return max((a / b for a, b in zip(spent, limits, strict=True) if b), default=None)

    def _test(self, episodes: int) -> dict[str, Any]:
        """Score the kept team on held-out episodes, and store it under the present frame."""
        config, loop, frames = self._config, self._loop, self._loop.counters.frames
        start = time.perf_counter()
        subject = (loop.counters.kept_at, episodes)
        is_new = not self._tested or self._tested[0] != subject
        if is_new or not self._tested:  # the same team would score the same
            seeds = episode_seeds(config.seed, "test", 0, episodes)
            whole, *alone = (
                loop.play(Job.greedy(loop.kept | paths, seeds, "test"))
                for paths in ({}, *self._columns.values())
            )
            self._tested = (
                subject,
                whole,
                scores.by_column(dict(zip(self._columns, alone, strict=True))),
            )
        _, result, columns = self._tested
        self._team(loop.kept, loop.counters.kept_at).write(self._run.team_file(frames))
        self._log.add_summary(frames, dashboard.at_a_test(loop, is_new))
        if config.test.render:
            self._render(config.test.render)
        seconds = {"seconds/test": time.perf_counter() - start}
        self._record(scores.tagged("test", scores.means(result) | columns) | seconds)

        every = config.test.every or (config.budget.frames or 0) // TESTS_IN_BUDGET
        self._test_due = (frames // every + 1) * every if every else frames + frames // 4 + 1
        return scores.report(result) | columns

    def _render(self, suffix: str) -> None:
        from mahrl.pictures.render import draw

        config, loop, folder = self._config, self._loop, self._run.renders_folder
        job = dashboard.episode_job(loop, loop.kept)
        folder.mkdir(exist_ok=True)
        file = folder / f"{loop.counters.frames}.{suffix}"
        draw(config.worlds["test"], config.spec, job.seeds.item(), loop.play(job).transitions, file)

    def _generation(self, gauges: Gauges) -> None:
        """Once the logs are thinned, each stride keeps its last generation and first validation."""
        loop, counters = self._loop, self._loop.counters
        validated_at = counters.validated_at
        metrics = loop.generation() | gauges.read(counters.frames)
        every = stride(counters.generations)
        is_first_validation = counters.validated_at // every > validated_at // every
        if is_first_validation or counters.generations % every == 0:
            self._record(metrics)
        if counters.generations == 1:
            for summary in dashboard.opening(loop, metrics):
                self._log.add_summary(0, summary)

    def _record(self, metrics: Metrics) -> None:
        self._log.add(self._loop.counters.frames, self._loop.counters.generations, metrics)

    def _checkpoint(self) -> None:
        self._run.write_checkpoint(
            {
                "config": self._stored_config,
                "loop": self._loop.state(),
                "log": self._log.state(),
                "seconds": self._seconds(),
                "test_due": self._test_due,
            }
        )
        self._write_teams()
        # True from here on even if the process is killed.
        self._summary = self._summarise("interrupted")
        files.write_json(self._run.summary_file, self._summary)
        self._checkpointed = time.monotonic()

    def _write_teams(self) -> None:
        loop = self._loop
        self._team(loop.kept, loop.counters.kept_at).write(self._run.kept_team_file)
        self._team(loop.champion(), loop.counters.frames).write(self._run.last_team_file)

    def _team(self, parameters: Parameters, frames: int) -> Team:
        return Team(self._config.method, self._config.spec, parameters, frames)

    def _summarise(self, status: str) -> dict[str, Any]:
        counters = self._loop.counters
        return {
            "status": status,
            "frames": counters.frames,
            "generations": counters.generations,
            "seconds": round(self._seconds(), 3),
            "digest": self._loop.digest(),
            "validation": {"return": counters.kept_score, "frames": counters.kept_at},
            "test": None,
        }

    def _seconds(self) -> float:
        return time.monotonic() - self._started
