"""Turns the loop until the budget ends, with the run's tests, logs and checkpoints."""

import logging
import threading
import time
from typing import Any

import numpy as np

from mahrl.core import scores
from mahrl.core.arrays import Metrics, Parameters, State
from mahrl.core.seeds import episode_seeds
from mahrl.errors import Interrupted, RunError
from mahrl.jobs import Job, Result
from mahrl.loop import Loop
from mahrl.runs import dashboard
from mahrl.runs.folder import RunFolder
from mahrl.runs.gauges import Gauges
from mahrl.runs.metrics import MetricsLog, stride
from mahrl.runs.progress import Reporter
from mahrl.runs.surveying import NOT_REPEATABLE
from mahrl.runs.team import Team
from mahrl.system import files

log = logging.getLogger(__name__)

TESTS_IN_BUDGET = 20
REPEATED_EPISODES = 2


class Trainer:
    """Goes on from `checkpoint` if there is one, dropping whatever the folder gained after it."""

    def __init__(
        self,
        run: RunFolder,
        loop: Loop,
        stored_config: str,
        checkpoint: State | None,
        reporter: Reporter,
    ) -> None:
        self._stored_config = stored_config
        self._run, self._loop, self._reporter = run, loop, reporter
        self._config = loop.config
        self._test_due, self._started = 0, time.monotonic()
        self._tested: tuple[int, dict[str, Result]] | None = None  # with the team's `kept_at`
        self._closing: int | None = None  # the budget of frames, once that has changed a round
        self._variants = loop.config.method.variants(loop.config.spec)
        if checkpoint:
            loop.load(checkpoint["loop"])
            self._test_due, self._closing = checkpoint["test_due"], checkpoint["closing"]
            self._started -= checkpoint["seconds"]
        # If so, the previous checkpoint is the last one that any larger budget would share.
        self._has_closed = self._closing is not None
        for frames in run.team_frames():
            if frames >= loop.counters.frames:
                run.team_file(frames).unlink()
                for picture in run.renders_folder.glob(f"{frames}.*"):
                    picture.unlink()
        self._log = MetricsLog(run, checkpoint["log"] if checkpoint else None)
        self._summary = self._summarise("interrupted")

    def train(self, stop: threading.Event) -> None:
        try:
            if (found := self._config.findings) and found.fault:
                raise RunError(found.fault)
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
            if not (self._closing or loop.is_unhindered()):
                self._checkpoint()  # where a run with a larger budget parts from this one
                self._closing = self._config.budget.frames
            if counters.frames >= self._test_due:
                self._test()
            self._log.commit()
            self._generation(gauges)
            self._reporter.advance(self._done(), counters.frames, self._score, gauges.rate)
            counted = often.generations and counters.generations % often.generations == 0
            if counted or time.monotonic() - self._checkpointed >= often.seconds:
                self._checkpoint()

    def _finish(self) -> None:
        """What follows the last checkpoint, so that a longer resume matches an unbroken run."""
        self._record(self._loop.conclude())
        test = self._test(final=True)
        self._write_teams()
        self._log.commit()
        summary = self._summarise("finished") | {"test": test}
        if summary.get("repeatable") and not self._repeats_its_test():
            summary["repeatable"] = False
            log.warning(NOT_REPEATABLE)
        files.write_json(self._run.summary_file, summary)
        self._reporter.end_bar(finished=True)
        spent = f"{summary['frames']:,} frames in {summary['seconds']:.1f} s"
        described = scores.describe(test, summary.get("sides", ()))
        self._reporter.say(f"Finished {spent}: {described}")
        if summary["play"] != "greedy":
            self._reporter.say(f"The kept team's play: {scores.describe_play(summary['play'])}")

    def _repeats_its_test(self) -> bool:
        """A trained team reaches parts of an env that the survey's random play did not."""
        assert self._tested
        first = self._tested[1][""].first(REPEATED_EPISODES)
        seeds = episode_seeds(self._config.seed, "test", 0, len(first.lengths))
        again = self._loop.play(Job.greedy(self._loop.kept, seeds[::-1].copy(), "test"))
        return np.array_equal(again.side_returns[0, ::-1], first.side_returns[0])

    def _is_spent(self) -> bool:
        score, wanted = self._score, self._config.budget.score
        if score is not None and wanted is not None and score >= wanted:
            return True
        return (self._done() or 0) >= 1 or not self._loop.has_room()

    @property
    def _score(self) -> float | None:
        return self._loop.validation.scores.get("return")

    def _done(self) -> float | None:
        """The largest share spent of the budgets that have one."""
        budget, counters = self._config.budget, self._loop.counters
        spent = (counters.frames, counters.generations, self._seconds())
        limits = (budget.frames, budget.generations, budget.seconds)
        return max((a / b for a, b in zip(spent, limits, strict=True) if b), default=None)

    def _test(self, final: bool = False) -> dict[str, Any]:
        """Score the kept team on held-out episodes, and store it under the present frame."""
        config, loop, frames = self._config, self._loop, self._loop.counters.frames
        start, usual = time.perf_counter(), config.test.interval_episodes
        is_new = not self._tested or self._tested[0] != loop.validation.kept_at
        if is_new or final or not self._tested:  # the same team would score the same
            seeds = episode_seeds(config.seed, "test", 0, max(usual, final * config.test.episodes))
            teams = {"": loop.kept} | {
                k: loop.kept | changes for k, changes in self._variants.items()
            }
            results = {k: loop.play(Job.greedy(team, seeds, "test")) for k, team in teams.items()}
            self._tested = loop.validation.kept_at, results
        self._kept().write(self._run.team_file(frames))
        self._log.add_summary(frames, dashboard.at_a_test(loop, is_new))
        if config.test.render:
            self._render(config.test.render)
        # A curve stays on one set of episodes, or it would seem to jump at its end.
        curves = {"test": usual} | ({"final_test": config.test.episodes} if final else {})
        for curve, episodes in curves.items():
            alone = {name: each.first(episodes) for name, each in self._tested[1].items()}
            whole, variants = alone.pop(""), scores.by_variant(alone)
            self._record(scores.tagged(curve, scores.means(whole) | variants))
        self._record({"seconds/test": time.perf_counter() - start})

        every = config.test.every or (config.budget.frames or 0) // TESTS_IN_BUDGET
        self._test_due = (frames // every + 1) * every if every else frames + frames // 4 + 1
        return scores.report(whole) | variants

    def _render(self, suffix: str) -> None:
        from mahrl.rendering.render import draw

        config, loop, folder = self._config, self._loop, self._run.renders_folder
        job = dashboard.episode_job(loop, loop.kept)
        folder.mkdir(exist_ok=True)
        file = folder / f"{loop.counters.frames}.{suffix}"
        steps, labels = loop.play(job).transitions, config.method.policy(config.spec).option_labels
        draw(config.worlds["test"], config.spec, job.seeds.item(), steps, labels(loop.kept), file)

    def _generation(self, gauges: Gauges) -> None:
        """Once the logs are thinned, each stride keeps its last generation and first validation."""
        loop, counters = self._loop, self._loop.counters
        validated_at = loop.validation.generation
        metrics = loop.generation() | gauges.read(counters.frames)
        every = stride(counters.generations)
        is_first_validation = loop.validation.generation // every > validated_at // every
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
                "closing": self._closing,
            },
            keeps_previous=self._has_closed,
        )
        self._has_closed = self._closing is not None
        self._write_teams()
        # True from here on even if the process is killed.
        self._summary = self._summarise("interrupted")
        files.write_json(self._run.summary_file, self._summary)
        self._checkpointed = time.monotonic()

    def _write_teams(self) -> None:
        loop = self._loop
        self._kept().write(self._run.kept_team_file)
        last = loop.validation.at_its_best(loop.champion())
        self._team(last, loop.counters.frames).write(self._run.last_team_file)

    def _kept(self) -> Team:
        return self._team(self._loop.kept, self._loop.validation.kept_at)

    def _team(self, parameters: Parameters, frames: int) -> Team:
        return Team(self._config.method, self._config.spec, parameters, frames)

    def _summarise(self, status: str) -> dict[str, Any]:
        counters, validation, spec = self._loop.counters, self._loop.validation, self._config.spec
        sides: dict[str, list[str]] = {}
        for side, agent in zip(spec.sides, spec.agents, strict=False):
            sides.setdefault(side, []).append(agent)
        return {
            "status": status,
            "frames": counters.frames,
            "generations": counters.generations,
            "seconds": round(self._seconds(), 3),
            "digest": self._loop.digest(),
            **({"sides": sides} if len(sides) > 1 else {}),
            **({"repeatable": found.is_repeatable} if (found := self._config.findings) else {}),
            "play": self._kept().play,
            "validation": {"return": None, **validation.scores, "frames": validation.kept_at},
            "test": None,
        }

    def _seconds(self) -> float:
        return time.monotonic() - self._started
