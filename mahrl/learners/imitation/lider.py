"""LiDER (Du et al. 2021): self-imitation that plays again from the states that it remembers."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mahrl.core.arrays import Metrics
from mahrl.jobs import Job, Result, Table, rows_of
from mahrl.learners.imitation.self_imitation import STORED, SelfImitating, team_mean
from mahrl.learners.imitation.teacher import Teacher
from mahrl.learners.on_policy.actor_critic import Targets
from mahrl.learners.on_policy.training import OnPolicyLearners
from mahrl.replay.experience import Experience
from mahrl.rollout.start_states import StartStates


class Refreshing(SelfImitating):
    SAVED = SelfImitating.SAVED | {"owed": "_owed", "frames": "_frames"}

    def __init__(self, learner: OnPolicyLearners, teacher: Teacher | None) -> None:
        super().__init__(learner)
        refresh = learner.settings.refresh
        assert refresh
        self._refresh, self._teacher = refresh, teacher if refresh.by == "teacher" else None
        if refresh.buffers != "one":
            self.buffers["R"] = Experience(self._settings.buffer)
            self._drawn_from = ["D", "R"] if refresh.buffers == "two" else ["R"]
        self._owed, self._frames = 0.0, 0  # refreshed frames: due now, and played so far

    def tell(self, result: Result) -> None:
        super().tell(result)
        self._owed += self._refresh.share * result.frames if len(self.buffers["D"]) else 0

    def roll_out(self, play: Callable[[Job], Result | None]) -> None:
        while self._owed > 0 and (result := play(self._refresh_job())):
            self._take_in(result)

    def _refresh_job(self) -> Job:
        learner, refresh, stored = self._learner, self._refresh, len(self.buffers["D"])
        self._starts = self._rows("D", self._rng.integers(stored, size=refresh.episodes), STORED)
        if self._teacher:
            self._starts.pop("memory", None)  # it is the pupil's
            team = self._teacher.parameters
        else:
            team = learner.champion() | (learner.scaler.champion() if learner.scaler else {})
        shape = (1, refresh.episodes)
        own_seeds = self._rng.integers(2**63, size=shape, dtype=np.uint64)
        job = Job(
            team, self._starts["seeds"][None], own_seeds, np.ones(shape), np.ones(shape, bool)
        )
        return replace(
            job,
            start=StartStates(refresh.steps, self._starts),
            with_states=learner.central == "state",
            with_snapshots=refresh.buffers == "one",
        )

    def _take_in(self, result: Result) -> None:
        learner, refresh = self._learner, self._refresh
        self._owed, self._frames = self._owed - result.frames, self._frames + result.frames
        frames = self._planes.packed(learner.paid(result.transitions))
        if self._teacher and "memory" in frames:
            frames["memory"][:] = 0  # it means nothing to the pupil
        frames = self._valued(frames)
        firsts = rows_of(frames, np.flatnonzero(np.diff(frames["episode"], prepend=-1)))
        old, new = (team_mean(each["earned"], each) for each in (self._starts, firsts))
        kept = new > old if refresh.keep == "better" else np.ones(len(new), bool)
        self._count("refresh/tried", {"return": new, "old_return": old})
        self._count("refresh/kept", {"return": new[kept], "old_return": old[kept]})
        if not kept.any():
            return
        frames = rows_of(frames, kept[frames["episode"]])
        for batch in learner.in_batches(frames, self._settings.batch) if refresh.update else ():
            view = learner.view(batch)
            seen = (now := learner.evaluate(view, to_learn=True)).detached()
            gains = learner.advantages(view, now).detach()
            targets = Targets(gains, gains + seen.values, seen.log_probabilities)
            learner.algorithm.minimise(learner.algorithm.loss(now, targets), view.steps.acted)
        self._store("R" if "R" in self.buffers else "D", frames)

    def _valued(self, frames: Table) -> Table:
        """What the cap cut off counts as earned, at the critic's value: the old return has it."""
        is_last = np.diff(frames["episode"], append=-1)[:, None] != 0
        capped = is_last & ~frames["terminated"] & ~frames["truncated"]
        frames["truncated"] = frames["truncated"] | capped
        frames["bootstrapped"] = self._learner.bootstrapped(frames)
        frames["rewards"] = np.where(capped, frames["bootstrapped"], frames["rewards"])
        return self._with_returns(frames)

    def metrics(self) -> Metrics:
        return super().metrics() | {"imitation/refresh/frames": self._frames}
