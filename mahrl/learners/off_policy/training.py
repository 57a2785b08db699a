"""Feeds off-policy learners from replay, at a set number of updates for each frame."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import torch

from mahrl.core.arrays import Array, Doubles, Flags, Floats, Ints, Metrics, Parameters
from mahrl.core.spec import Spec
from mahrl.jobs import Result, Table
from mahrl.learners.common.agents import AgentLearners, joined
from mahrl.learners.off_policy.learner import (
    ROWS_AT_ONCE,
    Batch,
    OffPolicyLearner,
    Teammates,
    by_row,
    unstacked,
)
from mahrl.policies.scaling import ObservationScaler
from mahrl.replay.planes import Planes
from mahrl.replay.returns import discounted_returns
from mahrl.replay.streams import StreamReplay

if TYPE_CHECKING:
    from mahrl.learners.off_policy.method import OffPolicy

PRIORITY_FLOOR = 1e-5


class OffPolicyLearners(AgentLearners):
    settings: OffPolicy
    algorithm: OffPolicyLearner
    replay: StreamReplay
    SAVED = AgentLearners.SAVED | {"frames": "_frames", "updates": "_updates", "replay": "replay"}

    def __init__(
        self,
        settings: OffPolicy,
        spec: Spec,
        learner: OffPolicyLearner,
        scaler: ObservationScaler | None,
    ) -> None:
        super().__init__(settings, spec, learner, scaler)
        streams, steps = (
            settings.envs * self.groups.members.shape[1],
            -(-settings.buffer // settings.envs),
        )
        self.replay = StreamReplay(len(self.groups), streams, steps)
        self._frames = self._updates = 0
        self._planes = Planes(spec)

    def members(self) -> Floats:
        return self.algorithm.copy_of("actors")

    def champion(self) -> Parameters:
        return {"members": self.members()}

    def ask(self) -> Parameters:
        warming_up = (
            {"warmup": np.ones(1, np.float32)} if self._frames < self.settings.warmup else {}
        )
        return self.champion() | self.algorithm.exploration_parameters() | warming_up

    def tell(self, result: Result) -> None:
        streams = self.streams(result)
        self.replay.add(self._planes.packed(streams), self._decided(streams))
        self._frames += result.frames

    def _decided(self, streams: Table) -> Flags:
        """The rows to learn from."""
        return streams["acted"]

    def update(self) -> None:
        settings, self._metrics = self.settings, []
        if self._frames < settings.warmup:
            return
        if self._frames:
            self.algorithm.prepare(self.reward_scaler.scales(), self._replayed_returns)
        self.algorithm.actors_learn = False
        self._learn_until(settings.critic_pretraining)
        self.algorithm.actors_learn = True
        later = int(settings.updates_per_frame * (self._frames - settings.warmup))
        self._learn_until(settings.critic_pretraining + later)

    def _replayed_returns(self) -> Doubles:
        """[groups, rows] Values bootstrap through a truncation, so these run on through one too."""
        rows = np.concatenate(list(self.replay.in_order(len(self.replay.ring))))
        steps = self.replay.payments(np.tile(rows.ravel(), (len(self.groups), 1)))
        acted = self.replay.take("acted", rows.reshape(1, -1))
        paid, ended = (
            np.moveaxis(each.reshape(-1, *rows.shape), 0, 2).reshape(len(rows), -1)
            for each in (self.scaled(steps) * acted, steps["terminated"])
        )
        return discounted_returns(paid, ended, self.settings.gamma).reshape(-1, len(self.groups)).T

    def _learn_until(self, due: int) -> None:
        settings = self.settings
        prioritised, report = settings.replay == "prioritised", None
        rows_each = (
            len(self.groups) * settings.batch * (len(self.spec.agents) if self.central else 1)
        )
        at_once = 1 if prioritised else max(ROWS_AT_ONCE // rows_each, 1)
        while (count := min(due - self._updates, at_once)) > 0:
            rows, weights = self.replay.draw(count * settings.batch, self.context.rng)
            report = self.algorithm.learn(self._batches(rows, weights, count))
            self._updates += count
            if prioritised and report:
                sizes = by_row(self.algorithm.priorities(report))
                fresh = (sizes + PRIORITY_FLOOR) ** settings.priorities.alpha
                self.replay.reweigh(rows, np.where(weights > 0, fresh, 0))
        if report:
            self._metrics = self.algorithm.review(report, self.groups.names, "learner", "method")
            latest = rows[:, -settings.batch :]
            times = self.replay.take("next_times", latest) - 1
            self.restate("q", times, np.ones(latest.shape, bool))

    def _batches(self, rows: Ints, weights: Doubles, count: int) -> list[Batch]:
        settings, replay, rng = self.settings, self.replay, self.context.rng
        rewards, discounts, last = replay.look_ahead(
            rows, settings.n_step, settings.gamma, self.scaled
        )
        shares = (weights > 0) / settings.batch
        if settings.replay == "prioritised":
            beta = 1 - self.context.now(settings.priorities.shortfall)
            weights = np.where(weights > 0, weights, 1)
            shares *= (weights.min(axis=1, keepdims=True) / weights) ** beta

        def cut(array: Array) -> Array:
            """[groups, count, batch, ...]"""
            return array.reshape(len(rows), count, settings.batch, *array.shape[2:])

        def column(name: str, at: Ints) -> Array:
            return cut(replay.take(name, at))

        arrays: tuple[Array, ...] = (
            self.inputs(column("observations", rows), column("next_times", rows) - 1, rows),
            column("action_mask", rows),
            column("actions", rows),
            cut(rewards)[..., None].astype(np.float32),
            cut(discounts)[..., None].astype(np.float32),
            self.inputs(column("next_observations", last), column("next_times", last), last),
            column("next_action_mask", last),
            cut(shares)[..., None].astype(np.float32),
            cut(rng.standard_normal((*rows.shape, self.algorithm.normals), np.float32)),
        )
        device = self.context.device
        batches = unstacked(Batch, tuple(array.swapaxes(0, 1) for array in arrays), device)
        if not self.central:
            return batches
        arrays = tuple(cut(array).swapaxes(0, 1) for array in self._teammates(rows, last))
        teams = unstacked(Teammates, arrays, device)
        return [batch._replace(team=team) for batch, team in zip(batches, teams, strict=True)]

    def _teammates(self, rows: Ints, last: Ints) -> tuple[Array, ...]:
        """The fields of Teammates, from the other agents' rows in the same step and env."""
        groups, replay = self.groups, self.replay
        seat = rows[..., None] % groups.members.shape[1]

        def team(name: str, at: Ints) -> Array:
            return replay.take(name, at[..., None] - seat + groups.seats, groups.of_agent)

        inputs = self.team_inputs(team("observations", rows), replay.take("next_times", rows) - 1)
        following = self.team_inputs(
            team("next_observations", last), replay.take("next_times", last)
        )
        acted = team("acted", rows)[..., None]
        stayed = (team("acted", last) & ~team("terminated", last))[..., None]
        if self.central == "state":
            seen = self.standard(replay.take("states", rows))
            next_seen = self.standard(replay.take("next_states", last))
        else:
            seen, next_seen = joined(inputs, acted), joined(following, stayed)
        own = (seat == groups.seats) & (groups.of_agent == np.arange(len(groups))[:, None, None])
        normal = self.context.rng.standard_normal((*own.shape, self.spec.continuous), np.float32)
        return (
            *(seen, next_seen, team("actions", rows), acted & ~own[..., None]),
            *(following, team("next_action_mask", last), stayed & ~own[..., None], normal),
        )

    def metrics(self) -> Metrics:
        ring = self.replay.ring
        exploring = {f"exploration/{k}": v for k, v in self.algorithm.exploration().items()}
        stored = {"replay/fill": len(ring) / ring.capacity, "replay/updates": self._updates}
        return super().metrics() | exploring | stored

    def pictures(self, test_episode: Callable[[], Result]) -> dict[str, Array]:
        def played() -> tuple[torch.Tensor, torch.Tensor]:
            """By each group's first agent."""
            episode, device = (
                self.groups.streams(test_episode().transitions, 1),
                self.context.device,
            )
            inputs = self.inputs(episode["observations"], episode["next_times"] - 1)
            seen, taken = inputs[:, :, 0], episode["actions"][:, :, 0]
            return torch.tensor(seen, device=device), torch.tensor(taken, device=device)

        return {
            f"{title}/{name}": image
            for title, images in self.algorithm.pictures(played).items()
            for name, image in zip(self.groups.names, images, strict=True)
        }
