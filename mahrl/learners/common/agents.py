"""What on-policy and off-policy learning for a team's agents have in common."""

from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from mahrl.core.arrays import Array, Flags, Floats, Ints, Metrics
from mahrl.core.spec import Spec
from mahrl.groups import Groups
from mahrl.jobs import Result, Table
from mahrl.learners.common.settings import AgentLearnerSettings
from mahrl.learners.common.trainable import Trainable
from mahrl.optimizer import CompositeOptimizer
from mahrl.policies.inputs import standardised
from mahrl.policies.scaling import Moments, ObservationScaler

if TYPE_CHECKING:
    from mahrl.replay.streams import StreamReplay


class AgentLearners(CompositeOptimizer):
    """Provides "members" [1, groups, size]: a learner for each agent, or for each type."""

    replay: StreamReplay | None = None
    scales_by_returns = False  # whether rewards are divided by the deviation of returns
    SAVED: ClassVar = {
        "descents": "algorithm",
        "reward_scaler": "reward_scaler",
        "states": "_states.array",
    }

    def __init__(
        self,
        settings: AgentLearnerSettings,
        spec: Spec,
        algorithm: Trainable,
        scaler: ObservationScaler | None,
    ) -> None:
        self.settings, self.algorithm, self.central = settings, algorithm, settings.central
        self.spec, self.context, self.groups = spec, algorithm.context, settings.groups(spec)
        self._envs, self._inputs, self.scaler = settings.envs, settings.inputs(spec), scaler
        self.reward_scaler = settings.reward_scaler(spec, len(self.groups), self.scales_by_returns)
        self._metrics: list[Metrics] = []
        self.learning_parts = algorithm, self.reward_scaler
        self.bonuses: list[Callable[[Table], Array]] = []  # further rewards for a segment's streams
        self._dense = {spec.skill_names.index(k): v for k, v in settings.dense_rewards.items()}
        self._sides = Groups.of_sides(spec)
        self._states = Moments(1, spec.state_size if self.central == "state" else 0)

    def paid(self, frames: Table) -> Table:
        """With the rewards that are learned from, before any normalisation."""
        rewards, settings = frames["rewards"], self.settings
        if self._dense or settings.reward_weight != 1:
            dense = sum(frames["skill_rewards"][..., i] * each for i, each in self._dense.items())
            rewards = settings.reward_weight * rewards + dense
        if share := settings.team_reward:
            rewards = (1 - share) * rewards + share * self.side_means(rewards)
        if settings.reward_mode != "raw":
            rewards = np.sign(rewards) * (
                np.log1p(abs(rewards)) if settings.reward_mode == "log" else 1
            )
        if settings.reward_bonus:
            rewards = rewards + settings.reward_bonus * np.sign(rewards)
        return frames | {"rewards": rewards}

    def side_means(self, values: Array) -> Array:
        """[frames, agents] For each agent, the mean over its side."""
        side, sizes = self._sides.of_agent, self._sides.sizes
        means: Array = (values @ np.eye(len(sizes))[side] / sizes)[:, side]
        return means

    def streams(self, result: Result) -> Table:
        """The segment's columns [groups, steps, streams, ...]. Running statistics take it in."""
        self.measure_states(result.transitions)
        if self.scaler and self.scaler.is_blank:  # the first actors were blind, but it need not be
            self.scaler.add(result.transitions)
        streams = self.groups.streams(self.paid(result.transitions), self._envs)
        if (model := self.settings.forward_model) and not model.buffer:  # it may share replay
            streams["domain_rewards"] = self.groups.stack(result.transitions["rewards"], self._envs)
        column = "rewards" if self.reward_scaler.takes_bonuses else "bonuses"
        for bonuses in self.bonuses:
            streams[column] = bonuses(streams) + streams.get(column, 0)
        self.reward_scaler.add(streams)
        return streams

    def measure_states(self, frames: Table) -> None:
        if self.central == "state":
            self._states.add(frames["states"][None], np.ones((1, len(frames["states"])), bool))

    def inputs(self, observations: Floats, times: Array, rows: Ints | None = None) -> Floats:
        """The networks' inputs, for observations [groups, *, streams, size] and their times.

        For a selection from the streams, `rows` [groups or 1, ...] says where each was taken from.
        """
        members, agents = self.groups.members, None
        if self._inputs.ids:
            seats = (np.arange(times.shape[2])[None] if rows is None else rows) % members.shape[1]
            owners = np.take_along_axis(members, seats, axis=1)
            agents = owners.reshape(len(members), -1, times.shape[2], 1)
        return self._inputs(observations, times[..., None], self.scales(), agents)

    def scales(self) -> Floats | None:
        """What the scaler now is, for one who must go on seeing things alike."""
        return self.scaler.scales[:, self.groups.members[:, :1], None] if self.scaler else None

    def inputs_under(self, scales: Floats | None, observations: Floats, times: Array) -> Floats:
        """With no agent's id."""
        return self._inputs(observations, times[..., None], scales, np.array([-1]))

    def team_inputs(self, observations: Floats, times: Array) -> Floats:
        """The same, for observations [..., agents, size] and times [...]."""
        scaler = self.scaler.scales if self.scaler else None
        return self._inputs(observations, times[..., None, None], scaler)

    def standard(self, states: Floats) -> Floats:
        """States are in the domain's own units, so critics always get them standardised."""
        return standardised(states, self._states.scaler()[:, 0])

    def scaled(self, steps: Table) -> Array:
        """The rewards to learn from, for columns [groups, ...]. Bonuses have no units to lose."""
        rewards = self.reward_scaler(steps["rewards"], steps["terminated"])
        return rewards + steps["bonuses"] if "bonuses" in steps else rewards

    def restate(self, metric: str, times: Array, counted: Flags) -> None:
        """Put a metric into the domain's units: a mean value of steps at `times` [groups, ...]."""
        means = np.array([[metrics[metric]] for metrics in self._metrics])
        times, counted = (each.reshape(len(means), -1) for each in (times, counted))
        raw = self.reward_scaler.raw_returns(means, times) * counted
        means = raw.sum(axis=1) / counted.sum(axis=1).clip(min=1)
        for metrics, mean in zip(self._metrics, means.tolist(), strict=True):
            metrics[metric] = mean

    def metrics(self) -> Metrics:
        metrics, logged, groups = self.by_group(self._metrics), self.algorithm.logged, self.groups
        while logged:
            name, values = logged.popitem()
            means = values.float().mean(dim=(-2, -1)).reshape(-1, len(groups)).mean(dim=0).tolist()
            metrics |= self.by_group([{name: mean} for mean in means])
        return metrics

    def by_group(self, each: list[Metrics], prefix: str = "") -> Metrics:
        return {
            f"{prefix}{metric}/{name}": value
            for name, metrics in zip(self.groups.names, each, strict=False)
            for metric, value in metrics.items()
        }


def joined(inputs: Floats, present: Flags) -> Floats:
    """[..., agents * size] from [..., agents, size], blank unless `present` [..., agents, 1]."""
    kept = inputs if present.all() else inputs * present
    return kept.reshape(*inputs.shape[:-2], -1)
