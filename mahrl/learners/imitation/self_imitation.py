"""Self-imitation (Oh et al. 2018), and LiDER, which refreshes what it imitates (Du et al. 2021)."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from torch import Tensor

from mahrl.core.arrays import Doubles, Ints, Metrics, State
from mahrl.jobs import Job, Result, Table, join_tables, rows_of
from mahrl.learners.imitation.settings import Refresh, SelfImitation
from mahrl.learners.imitation.teacher import Teacher
from mahrl.learners.on_policy.batches import shares_of
from mahrl.learners.on_policy.training import A2C
from mahrl.optimizer import AuxiliaryLearner
from mahrl.replay.experience import Experience, Unfinished
from mahrl.replay.planes import Planes, unpacked_rows
from mahrl.rollout.start_states import StartStates

PRIORITY_FLOOR = 1e-6

_LEARNED_FROM = (
    "observations",
    "action_mask",
    "actions",
    "acted",
    "next_times",
    "memory",
    "states",
)
_STORED = (*_LEARNED_FROM, "returns", "earned", "seeds", "snapshots")


class SelfImitating(AuxiliaryLearner):
    """A buffer's row is a frame of the whole team. Its priority is its agents' mean."""

    def __init__(self, learner: A2C, settings: SelfImitation) -> None:
        self._learner, self._settings, self._rng = learner, settings, learner.context.rng
        self._planes, self._unfinished = Planes(learner.spec), Unfinished()
        self.buffers = {"D": Experience(settings.buffer)}
        self._drawn_from = ["D"]
        self._totals: dict[str, Metrics] = {}  # since the run began

    def tell(self, result: Result) -> None:
        learner, generation = self._learner, self._learner.context.clock.generations
        with learner.mode():
            frames = learner.paid(result.transitions)
            frames["bootstrapped"] = learner.bootstrapped(frames)
            kept = (*_STORED, "episode", "rewards", "bootstrapped", "terminated", "truncated")
            frames = self._planes.packed({name: frames[name] for name in kept if name in frames})
            if len((finished := self._unfinished.finished_by(frames))["acted"]):
                self._store("D", self._with_returns(finished))
            rate = self._settings.updates
            for _ in range(int(rate * (generation + 1)) - int(rate * generation)):
                self._imitate()

    def _with_returns(self, frames: Table) -> Table:
        """ "returns" has the critic's value of what follows a truncation, and "earned" has not."""
        sums = {"returns": frames["bootstrapped"], "earned": frames["rewards"]}
        return frames | {name: self._learner.returns(frames, each) for name, each in sums.items()}

    def _store(self, buffer: str, frames: Table) -> None:
        learner, weights = self._learner, []
        if not (present := frames["acted"].any(axis=1)).any():  # a subteam's agents may all be away
            return
        frames = {name: frames[name][present] for name in _STORED if name in frames}
        for batch in learner.in_batches(frames):
            view = learner.view(batch)
            weights.append(self._weights(learner.gains(view, learner.evaluate(view)).relu(), batch))
        self.buffers[buffer].add(frames, np.concatenate(weights))

    def _weights(self, gains: Tensor, frames: Table) -> Doubles:
        each = self._learner.groups.by_agent(gains.numpy(force=True))
        return (_team_mean(each, frames) + PRIORITY_FLOOR) ** self._settings.alpha

    def _draw(self) -> dict[str, Ints]:
        """A batch from each buffer, then one from their union, all by priority."""
        batch, names = self._settings.batch, [n for n in self._drawn_from if len(self.buffers[n])]
        drawn = {name: self.buffers[name].draw(batch, self._rng) for name in names}
        if len(drawn) < 2:
            return drawn
        weights = np.concatenate([self.buffers[name].weights[rows] for name, rows in drawn.items()])
        counts = self._rng.multinomial(batch, weights / weights.sum()).reshape(2, batch)
        return {
            name: drawn[name].repeat(own)
            for name, own in zip(names, counts, strict=True)
            if own.any()
        }

    def _imitate(self) -> None:
        """The loss is -A log(pi) + weight * A^2, where A = max(G - V, 0) is fixed in the first."""
        if not (drawn := self._draw()):
            return
        learner, first = self._learner, 0
        frames = join_tables(
            [self._rows(name, rows, (*_LEARNED_FROM, "returns")) for name, rows in drawn.items()]
        )
        view = learner.view(frames)
        seen = learner.evaluate(view)
        gains = learner.gains(view, seen).relu_()
        weights, returns = self._weights(gains, frames), _team_mean(frames["returns"], frames)
        used = learner.groups.by_agent(gains.numpy(force=True)).max(axis=1) > 0
        for name, rows in drawn.items():
            own, first = slice(first, first + len(rows)), first + len(rows)
            self.buffers[name].reweigh(rows, weights[own])
            self._count(f"{name}/sampled", {"return": returns[own]})
            self._count(f"{name}/used", {"return": returns[own][used[own]]})
        if used.any():
            on_log = (gains * shares_of(view.steps.acted)).neg_()
            learner.descend(seen.gradient(2 * self._settings.value_weight * on_log, on_log, None))

    def _rows(self, buffer: str, rows: Ints, names: tuple[str, ...]) -> Table:
        columns = self.buffers[buffer].ring.columns
        return unpacked_rows({name: columns[name] for name in names if name in columns}, rows)

    def _count(self, name: str, columns: Table) -> None:
        totals = self._totals.setdefault(name, dict.fromkeys(["count", *columns], 0.0))
        for key, column in columns.items():
            totals[key] += column.sum().item()
        totals["count"] += len(column)

    def metrics(self) -> Metrics:
        """Counts since the run began, and mean returns over the same."""
        metrics = {
            f"imitation/{name}/frames": float(len(each)) for name, each in self.buffers.items()
        }
        for name, totals in self._totals.items():
            count = metrics[f"imitation/{name}"] = totals["count"]
            for key in list(totals)[1:] if count else ():
                metrics[f"imitation/{name}_{key}"] = totals[key] / count
        return metrics

    def state(self) -> State:
        buffers = {name: each.state() for name, each in self.buffers.items()}
        return {"buffers": buffers, "unfinished": self._unfinished.frames, "totals": self._totals}

    def load(self, state: State) -> None:
        for name, each in self.buffers.items():
            each.load(state["buffers"][name])
        self._unfinished.frames, self._totals = state["unfinished"], state["totals"]


class Refreshing(SelfImitating):
    def __init__(
        self, learner: A2C, settings: SelfImitation, refresh: Refresh, teacher: Teacher | None
    ) -> None:
        super().__init__(learner, settings)
        self._refresh, self._teacher = refresh, teacher if refresh.by == "teacher" else None
        if refresh.buffers != "one":
            self.buffers["R"] = Experience(settings.buffer)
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
        self._starts = self._rows("D", self._rng.integers(stored, size=refresh.episodes), _STORED)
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
        with learner.mode():
            frames = self._valued(frames)
            firsts = rows_of(frames, np.flatnonzero(np.diff(frames["episode"], prepend=-1)))
            old, new = (_team_mean(each["earned"], each) for each in (self._starts, firsts))
            kept = new > old if refresh.keep == "better" else np.ones(len(new), bool)
            self._count("refresh/tried", {"return": new, "old_return": old})
            self._count("refresh/kept", {"return": new[kept], "old_return": old[kept]})
            if not kept.any():
                return
            frames = rows_of(frames, kept[frames["episode"]])
            for batch in learner.in_batches(frames, self._settings.batch) if refresh.update else ():
                view = learner.view(batch)
                gains = learner.gains(view, seen := learner.evaluate(view))
                learner.descend(learner.gradient(seen, gains, gains, shares_of(view.steps.acted)))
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

    def state(self) -> State:
        return super().state() | {"owed": self._owed, "frames": self._frames}

    def load(self, state: State) -> None:
        super().load(state)
        self._owed, self._frames = state["owed"], state["frames"]


def _team_mean(values: Doubles, frames: Table) -> Doubles:
    """[frames] Of values [frames, agents], over the agents that acted."""
    means: Doubles = (values * frames["acted"]).sum(axis=1) / frames["acted"].sum(axis=1)
    return means
