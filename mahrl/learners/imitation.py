"""Self-imitation (Oh et al. 2018), and LiDER, which refreshes what it imitates (Du et al. 2021)."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
from torch import Tensor

from mahrl.arrays import Doubles, Ints, Metrics, State
from mahrl.jobs import Flashback, Job, Result, Table, join_tables, rows_of
from mahrl.learners.aid_settings import Refresh, SelfImitation
from mahrl.learners.appraisal import shares_of
from mahrl.learners.on_policy import A2C
from mahrl.learners.teaching import Teacher
from mahrl.optimizer import Aid
from mahrl.replay.experience import Experience, Unfinished
from mahrl.replay.planes import Planes, unpacked_rows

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
_STORED = (*_LEARNED_FROM, "returns", "seeds", "snapshots")


class SelfImitating(Aid):
    """A buffer's row is a frame of the whole team. Its priority is its agents' mean."""

    def __init__(self, learner: A2C, settings: SelfImitation) -> None:
        self._learner, self._settings, self._rng = learner, settings, learner.context.rng
        self._planes, self._unfinished = Planes(learner.spec), Unfinished()
        self.buffers = {"D": Experience(settings.buffer)}
        self._drawn_from = ["D"]
        self._totals: defaultdict[str, float] = defaultdict(float)  # since the run began

    def tell(self, result: Result) -> None:
        learner, generation = self._learner, self._learner.context.clock.generations
        with learner.mode():
            frames = learner.paid(result.transitions)
            frames = frames | {"rewards": learner.bootstrapped(frames)}
            kept = (*_STORED, "episode", "rewards", "terminated", "truncated")
            frames = self._planes.packed({name: frames[name] for name in kept if name in frames})
            if len((finished := self._unfinished.finished_by(frames))["acted"]):
                self._store("D", finished | {"returns": learner.returns(finished)})
            rate = self._settings.updates
            for _ in range(int(rate * (generation + 1)) - int(rate * generation)):
                self._imitate()

    def _store(self, buffer: str, frames: Table) -> None:
        learner, weights = self._learner, []
        frames = {name: frames[name] for name in _STORED if name in frames}
        for batch in learner.in_batches(frames):
            view = learner.view(batch)
            weights.append(self._weights(learner.gains(view, learner.evaluate(view)).relu(), batch))
        self.buffers[buffer].add(frames, np.concatenate(weights))

    def _weights(self, gains: Tensor, frames: Table) -> Doubles:
        each = self._learner.groups.by_agent(gains.numpy(force=True))
        weights: Doubles = (
            each.sum(axis=1) / frames["acted"].sum(axis=1) + PRIORITY_FLOOR
        ) ** self._settings.alpha
        return weights

    def _draw(self) -> dict[str, Ints]:
        """A batch from each buffer, then one from their union, all by priority."""
        batch, names = self._settings.batch, [n for n in self._drawn_from if len(self.buffers[n])]
        drawn = {name: self.buffers[name].draw(batch, self._rng) for name in names}
        if len(drawn) < 2:
            return {name: rows for name, (rows, _) in drawn.items()}
        weights = np.concatenate([each for _, each in drawn.values()])
        counts = self._rng.multinomial(batch, weights / weights.sum()).reshape(len(names), batch)
        return {
            name: drawn[name][0].repeat(each)
            for name, each in zip(names, counts, strict=True)
            if each.any()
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
        weights, returns = self._weights(gains, frames), _team_mean(frames)
        used = learner.groups.by_agent(gains.numpy(force=True)).max(axis=1) > 0
        for name, rows in drawn.items():
            own, first = slice(first, first + len(rows)), first + len(rows)
            self.buffers[name].reweigh(rows, weights[own])
            self._count(f"{name}/sampled", returns[own])
            self._count(f"{name}/used", returns[own][used[own]])
        if used.any():
            on_log = (gains * shares_of(view.steps.acted)).neg_()
            learner.descend(seen.gradient(2 * self._settings.value_weight * on_log, on_log, None))

    def _rows(self, buffer: str, rows: Ints, names: tuple[str, ...]) -> Table:
        columns = self.buffers[buffer].ring.columns
        return unpacked_rows({name: columns[name] for name in names if name in columns}, rows)

    def _count(self, name: str, returns: Doubles) -> None:
        self._totals[name] += len(returns)
        self._totals[f"{name}_return"] += returns.sum().item()

    def metrics(self) -> Metrics:
        """Counts since the run began, and mean returns over the same."""
        figures = {
            f"imitation/{name}/frames": float(len(each)) for name, each in self.buffers.items()
        }
        for name, total in self._totals.items():
            counted = name.removesuffix("_return")
            if counted == name or self._totals[counted]:
                figures[f"imitation/{name}"] = total / (
                    1 if counted == name else self._totals[counted]
                )
        return figures

    def state(self) -> State:
        buffers = {name: each.state() for name, each in self.buffers.items()}
        return {"buffers": buffers, "unfinished": self._unfinished.frames, "totals": self._totals}

    def load(self, state: State) -> None:
        for name, each in self.buffers.items():
            each.load(state["buffers"][name])
        self._unfinished.frames, self._totals = (
            state["unfinished"],
            defaultdict(float, state["totals"]),
        )


class Refreshing(SelfImitating):
    def __init__(
        self, learner: A2C, settings: SelfImitation, refresh: Refresh, teacher: Teacher | None
    ) -> None:
        super().__init__(learner, settings)
        self._refresh, self._teacher = refresh, teacher if refresh.by == "teacher" else None
        if refresh.buffers != "one":
            self.buffers["R"] = Experience(settings.buffer)
            self._drawn_from = ["D", "R"] if refresh.buffers == "two" else ["R"]

    def errand(self) -> Job | None:
        learner, refresh, stored = self._learner, self._refresh, len(self.buffers["D"])
        refreshed = self._totals["refresh/frames"]
        if not stored or refreshed >= refresh.share * (learner.context.clock.frames - refreshed):
            return None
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
            flashback=Flashback(self._starts, refresh.steps),
            with_states=learner.central == "state",
            with_snapshots=refresh.buffers == "one",
        )

    def debrief(self, result: Result) -> None:
        learner, refresh = self._learner, self._refresh
        frames = self._planes.packed(learner.paid(result.transitions))
        firsts = np.flatnonzero(np.diff(frames["episode"], prepend=-1))
        frames["truncated"][firsts - 1] = True  # where the cap cut it
        with learner.mode():
            frames["rewards"] = learner.bootstrapped(frames)
            frames["returns"] = learner.returns(frames)
            old, new = _team_mean(self._starts), _team_mean(rows_of(frames, firsts))
            kept = new > old if refresh.keep == "better" else np.ones(len(new), bool)
            self._totals["refresh/frames"] += result.frames
            for name, chosen in (("tried", slice(None)), ("kept", kept)):
                self._count(f"refresh/{name}", new[chosen])
                self._count(f"refresh/{name}_old", old[chosen])
            if not kept.any():
                return
            frames = rows_of(frames, kept[frames["episode"]])
            for batch in learner.in_batches(frames, self._settings.batch) if refresh.update else ():
                view = learner.view(batch)
                gains = learner.gains(view, seen := learner.evaluate(view))
                learner.descend(learner.gradient(seen, gains, gains, shares_of(view.steps.acted)))
            self._store("R" if "R" in self.buffers else "D", frames)


def _team_mean(frames: Table) -> Doubles:
    """[frames] The mean return of the agents that acted."""
    means: Doubles = (frames["returns"] * frames["acted"]).sum(axis=1) / frames["acted"].sum(axis=1)
    return means
