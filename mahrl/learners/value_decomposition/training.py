"""Keeps the team's latest sequences of steps, and feeds its learner from them."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from mahrl.core.arrays import Array, Flags, Ints, Metrics, Parameters
from mahrl.core.spec import Spec
from mahrl.jobs import Result
from mahrl.learners.common.agents import AgentLearners, joined
from mahrl.learners.value_decomposition.sequences import Seen, Sequences
from mahrl.policies.scaling import ObservationScaler
from mahrl.replay.planes import Planes, unpack
from mahrl.replay.ring import Ring

if TYPE_CHECKING:
    from mahrl.learners.value_decomposition.vdn import VDN, VDNLearner

_SEEN = ("observations", "action_mask", "states")
_STORED = (*_SEEN, *(f"next_{name}" for name in _SEEN), "next_times", "actions", "acted")


class TeamLearners(AgentLearners):
    """A sequence is one env's steps in one generation. Episodes may end and start within it."""

    settings: VDN
    algorithm: VDNLearner
    SAVED = AgentLearners.SAVED | {"frames": "_frames", "updates": "_updates", "ring": "_ring"}

    def __init__(
        self, settings: VDN, spec: Spec, learner: VDNLearner, scaler: ObservationScaler | None
    ) -> None:
        super().__init__(settings, spec, learner, scaler)
        self._ring, self._planes = Ring(-(-settings.buffer // settings.steps)), Planes(spec)
        self._frames = self._updates = 0

    def champion(self) -> Parameters:
        return {"members": self.algorithm.copy_of("actors")}

    def ask(self) -> Parameters:
        epsilon = 1 if self._frames < self.settings.warmup else self._epsilon
        return self.champion() | {"epsilon": np.full(1, epsilon, np.float32)}

    @property
    def _epsilon(self) -> float:
        return self.context.now(self.settings.epsilon)

    def tell(self, result: Result) -> None:
        frames, streams, envs = result.transitions, self.streams(result), self.settings.envs
        kept = self._planes.packed({name: frames[name] for name in _STORED if name in frames})
        kept["stays"] = frames["acted"] & ~frames["terminated"]
        table = {name: each.reshape(envs, -1, *each.shape[1:]) for name, each in kept.items()}
        acted = streams["acted"].reshape(len(self.groups), self.settings.steps, envs, -1)
        for name in {"rewards", "bonuses"} & streams.keys():
            total = (streams[name].reshape(acted.shape) * acted).sum(axis=(0, 3))
            table[name] = (total / acted.sum(axis=(0, 3)).clip(min=1)).T
        blank = np.zeros((*frames["acted"].shape, 0), np.float32)
        table["memory"] = frames.get("memory", blank)[:: self.settings.steps]
        self._ring.add(dict(sorted(table.items())))
        self._frames += result.frames

    def update(self) -> None:
        settings, self._metrics, report = self.settings, [], None
        while self._updates < int(settings.updates_per_frame * (self._frames - settings.warmup)):
            drawn = self.context.rng.integers(len(self._ring), size=settings.batch)
            report = self.algorithm.update(self._sequences(drawn))
            self._updates += 1
        if report:
            q, loss = map(float, report)
            self.algorithm.check(["team"], [loss], "the", "method")
            times = self._ring.columns["next_times"][drawn][None] - 1
            q = float(self.reward_scaler.raw_returns(np.full(times.shape, q), times)[0].mean())
            self._metrics = [{"q/team": q, "loss/team": loss}]

    def _sequences(self, drawn: Ints) -> Sequences:
        columns, length, runs = self._ring.columns, self.settings.steps, len(drawn)
        rows = (drawn * length + np.arange(length)[:, None]).ravel()

        def take(name: str, at: Ints = rows) -> Array:
            column = columns[name]
            return unpack(column.reshape(-1, *column.shape[2:]).take(at, axis=0))

        def seen(prefix: str, at: Ints, times: Array, present: Flags) -> Seen:
            inputs = self.team_inputs(take(f"{prefix}observations", at), times)
            if self.central == "state":
                state = self.standard(take(f"{prefix}states", at))
            else:
                state = joined(inputs, present[..., None]) if self.central else inputs[:, 0, :0]
            rest = take(f"{prefix}action_mask", at), present, state
            return Seen(self._by_group(inputs), *map(self._tensor, rest))

        times, acted, stays = take("next_times"), take("acted"), take("stays")
        breaks = np.flatnonzero(np.append(times[runs:] <= 1, np.ones(runs, bool)))
        terminated = np.zeros(len(rows), bool)
        terminated[breaks] = ~stays[breaks].any(axis=1)
        paid = {name: take(name)[None] for name in ("rewards", "bonuses") if name in columns}
        rewards = self.scaled(paid | {"terminated": terminated[None]})[0].astype(np.float32)
        first_options = np.array([choice.start for choice in self.spec.choices])
        return Sequences(
            length,
            seen("", rows, times - 1, acted),
            self._by_group(np.broadcast_to(times[:, None, None] == 1, (*acted.shape, 1))),
            self._by_group(acted[..., None]),
            self._by_group(columns["memory"][drawn]),
            self._tensor(take("actions").astype(np.int64) + first_options),
            self._tensor(rewards),
            self._tensor(np.float32(self.settings.gamma) * ~terminated),
            self._tensor(breaks),
            seen("next_", rows[breaks], times[breaks], stays[breaks]),
        )

    def _tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.context.device)

    def _by_group(self, column: Array) -> Tensor:
        """[groups, frames * members, *] from [frames, agents, *]."""
        return self._tensor(self.groups.stack(column, 1)).flatten(1, 2)

    def metrics(self) -> Metrics:
        stored = {"replay/fill": len(self._ring) / self._ring.capacity}
        progress = {"replay/updates": self._updates, "exploration/epsilon": self._epsilon}
        return (self._metrics[0] if self._metrics else {}) | stored | progress
