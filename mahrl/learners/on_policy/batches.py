"""What every way of training actor-critics shares: recorded frames as their rows, and returns."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mahrl.core.arrays import Array, Doubles, Parameters
from mahrl.errors import InputError
from mahrl.jobs import Table
from mahrl.learners.common import losses
from mahrl.learners.common.agents import AgentLearners, joined
from mahrl.learners.common.distributions import mask_penalty
from mahrl.learners.on_policy.actor_critic import ActorCritic, Evaluation, Steps
from mahrl.learners.on_policy.settings import ActorCriticMethod
from mahrl.optimizer import Archive
from mahrl.replay.planes import unpacked_rows
from mahrl.replay.returns import discounted_returns

BYTES_AT_ONCE = 2**24  # of frames, where there may be any number


class View(NamedTuple):
    """Frames that are `envs` runs of `length` steps, one run after another."""

    frames: Table
    streams: Table  # the same as [learners, length, streams, ...]
    steps: Steps
    length: int
    envs: int


class ActorCritics(AgentLearners):
    settings: ActorCriticMethod
    algorithm: ActorCritic
    scales_by_returns = True

    def champion(self) -> Parameters:
        return self.algorithm.parameters()

    def ask(self) -> Parameters:
        return self.champion() | self.algorithm.draw_paths()

    def view(self, frames: Table, length: int = 1, streams: Table | None = None) -> View:
        """Frames that hold no "memory" start each run with a blank one."""
        envs = len(frames["acted"]) // length
        streams = streams or self.groups.streams(frames, envs)
        split, actions, rows = self.spec.continuous, streams["actions"], self.rows
        first_options = np.array([choice.start for choice in self.spec.choices], np.int64)
        inputs = self.inputs(streams["observations"], streams["next_times"] - 1)
        blank = (*inputs.shape[:3], self.algorithm.actor.memory_size)
        steps = Steps(
            rows(inputs),
            self._central(frames, length, after=False) if self.central else rows(inputs[..., :0]),
            rows(actions[..., :split]),
            rows(actions[..., split:].astype(np.int64) + first_options),
            mask_penalty(rows(streams["action_mask"])),
            rows(streams["acted"]),
            rows(streams["next_times"] == 1),
            rows(streams["memory"] if "memory" in streams else np.zeros(blank, np.float32)),
        )
        return View(frames, streams, steps, length, envs)

    def rows(self, column: Array) -> Tensor:
        """[learners, rows, *] from [learners, steps, streams, ...]."""
        learners, steps, streams, *rest = column.shape
        flat = column.reshape(learners, steps * streams, *(rest or [1]))
        return torch.from_numpy(flat).to(self.context.device)

    def _central(self, frames: Table, length: int, after: bool) -> Tensor:
        """[1, frames, *] What a central critic reads before or after each step."""
        prefix = "next_" * after
        if self.central == "state":
            seen = self.standard(frames[f"{prefix}states"])
        else:
            inputs = self.team_inputs(
                frames[f"{prefix}observations"], frames["next_times"] - 1 + after
            )
            present = frames["acted"] & ~frames["terminated"] if after else frames["acted"]
            seen = joined(inputs, present[..., None])
        return self.rows(seen.reshape(-1, length, seen.shape[1]).swapaxes(0, 1)[None])

    def evaluate(self, view: View, to_learn: bool = False) -> Evaluation:
        weights = self.algorithm.leaf if to_learn else self.algorithm.weights
        return self.algorithm.evaluate(weights, view.steps, view.length)

    def following(self, view: View, values: Tensor, memory: Tensor) -> Tensor:
        """[learners, rows, 1] The value of what each step led to, even at a truncation.

        `values` and `memory` are an evaluation's.
        """
        streams = view.streams
        if self.central:
            return self.algorithm.values(self._central(view.frames, view.length, after=True))
        after = streams["next_observations"], streams["next_times"]
        if self.algorithm.critic:
            return self.algorithm.values(self.rows(self.inputs(*after)))
        # These networks are costly, and most steps led to the next row, whose value is known.
        known = np.zeros_like(streams["acted"])
        known[:, :-1] = streams["acted"][:, 1:] & ~streams["truncated"][:, :-1]
        rows = np.flatnonzero((streams["acted"] & ~known & ~streams["terminated"]).any(axis=0))
        values = values.roll(-known.shape[2], dims=1)
        if len(rows):
            seen, times = (x.reshape(len(x), 1, -1, *x.shape[3:])[:, :, rows] for x in after)
            values[:, rows] = self.algorithm.values(
                self.rows(self.inputs(seen, times, rows[None])), memory[:, rows]
            )
        return values

    def as_values(self, returns: Tensor) -> Tensor:
        """Returns of scaled rewards, in the critic's own units."""
        return losses.signed_hyperbolic(returns) if self.settings.transformed_bellman else returns

    def as_returns(self, values: Tensor) -> Tensor:
        return losses.signed_parabolic(values) if self.settings.transformed_bellman else values

    def advantages(self, view: View, seen: Evaluation) -> Tensor:
        """[learners, rows, 1] How far the frames' "returns" lie above their values."""
        streams = view.streams
        returns = self.reward_scaler.scaled_returns(streams["returns"], streams["next_times"] - 1)
        return (
            self.as_values(self.rows(returns.astype(np.float32))) - seen.values
        ) * view.steps.acted

    def bootstrapped(self, frames: Table) -> Doubles:
        """[frames, agents] The rewards, plus the value of what follows a truncation."""
        rewards: Doubles = frames["rewards"].copy()
        cut = frames["truncated"] & ~frames["terminated"]
        if len(rows := np.flatnonzero(cut.any(axis=1))):
            view = self.view(unpacked_rows(frames, rows))
            seen = self.evaluate(view)
            values = self.as_returns(self.following(view, seen.values, seen.memory)).numpy(
                force=True
            )
            times = view.streams["next_times"].reshape(values.shape)
            tails = self.groups.by_agent(self.reward_scaler.raw_returns(values, times))
            rewards[rows] += self.settings.gamma * tails * cut[rows]
        return rewards

    def returns(self, frames: Table, rewards: Doubles) -> Doubles:
        """[frames, agents] For whole episodes, end to end."""
        ended = frames["terminated"] | frames["truncated"]
        return discounted_returns(rewards * frames["acted"], ended, self.settings.gamma)

    def demonstrated(self, archive: Archive) -> Table:
        """The frames of demonstrations, `paid`."""
        shown = self.settings.demonstrations
        assert shown
        frames = archive.demonstrations(shown.source, shown.episodes)
        needs = {"states": self.central == "state", "skill_rewards": self.settings.dense_rewards}
        for name in needs.keys() - frames.keys():
            if needs[name]:
                raise InputError(f"method.demonstrations: they lack this world's {name}")
        return self.paid(frames)

    def in_batches(self, frames: Table, most: int | None = None) -> Iterator[Table]:
        most = most or max(BYTES_AT_ONCE // self.spec.frame_bytes, 1)
        for first in range(0, len(frames["acted"]), most):
            yield unpacked_rows(frames, slice(first, first + most))

    def runs(self, frames: Table, starts: Array, length: int) -> Table:
        """So many frames from each start on, of episodes that lie end to end."""
        rows = (starts[:, None] + np.arange(length)) % len(frames["acted"])
        return unpacked_rows(frames, rows.ravel())
