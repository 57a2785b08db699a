"""Self-imitation (Oh et al. 2018): imitate past actions that did better than expected."""

from typing import ClassVar

import numpy as np
from torch import Tensor

from mahrl.core.arrays import Doubles, Ints, Metrics, State
from mahrl.jobs import Result, Table, join_tables
from mahrl.learners.on_policy.training import OnPolicyLearners
from mahrl.optimizer import AuxiliaryLearner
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
STORED = (*_LEARNED_FROM, "returns", "earned", "seeds", "snapshots")


def self_imitation_loss(gains: Tensor, log_probabilities: Tensor, value_weight: float) -> Tensor:
    """`gains` are max(return - value, 0)."""
    return value_weight * gains.square() - gains.detach() * log_probabilities


class SelfImitating(AuxiliaryLearner):
    """A buffer's row is a frame of the whole team. Its priority is its agents' mean."""

    SAVED: ClassVar = {"unfinished": "_unfinished.frames", "totals": "_totals"}

    def __init__(self, learner: OnPolicyLearners) -> None:
        settings = learner.settings.self_imitation
        assert settings
        self._learner, self._settings, self._rng = learner, settings, learner.context.rng
        self._planes, self._unfinished = Planes(learner.spec), Unfinished()
        self.buffers = {"D": Experience(settings.buffer)}
        self._drawn_from = ["D"]
        self._totals: dict[str, Metrics] = {}  # since the run began

    def tell(self, result: Result) -> None:
        learner, generation = self._learner, self._learner.context.clock.generations
        frames = learner.paid(result.transitions)
        frames["bootstrapped"] = learner.bootstrapped(frames)
        kept = (*STORED, "episode", "rewards", "bootstrapped", "terminated", "truncated")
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
        frames = {name: frames[name][present] for name in STORED if name in frames}
        for batch in learner.in_batches(frames):
            view = learner.view(batch)
            weights.append(
                self._weights(learner.advantages(view, learner.evaluate(view)).relu(), batch)
            )
        self.buffers[buffer].add(frames, np.concatenate(weights))

    def _weights(self, gains: Tensor, frames: Table) -> Doubles:
        each = self._learner.groups.by_agent(gains.numpy(force=True))
        return (team_mean(each, frames) + PRIORITY_FLOOR) ** self._settings.alpha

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
        if not (drawn := self._draw()):
            return
        learner, first = self._learner, 0
        frames = join_tables(
            [self._rows(name, rows, (*_LEARNED_FROM, "returns")) for name, rows in drawn.items()]
        )
        view = learner.view(frames)
        now = learner.evaluate(view, to_learn=True)
        gains = learner.advantages(view, now).relu()
        weights, returns = self._weights(gains, frames), team_mean(frames["returns"], frames)
        used = learner.groups.by_agent(gains.numpy(force=True)).max(axis=1) > 0
        for name, rows in drawn.items():
            own, first = slice(first, first + len(rows)), first + len(rows)
            self.buffers[name].reweigh(rows, weights[own])
            self._count(f"{name}/sampled", {"return": returns[own]})
            self._count(f"{name}/used", {"return": returns[own][used[own]]})
        if used.any():
            loss = self_imitation_loss(gains, now.log_probabilities, self._settings.value_weight)
            learner.algorithm.minimise(loss, view.steps.acted)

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
        return {"buffers": buffers} | super().state()

    def load(self, state: State) -> None:
        for name, each in self.buffers.items():
            each.load(state["buffers"][name])
        super().load(state)


def team_mean(values: Doubles, frames: Table) -> Doubles:
    """[frames] Of values [frames, agents], over the agents that acted."""
    means: Doubles = (values * frames["acted"]).sum(axis=1) / frames["acted"].sum(axis=1)
    return means
