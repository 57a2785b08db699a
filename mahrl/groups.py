"""Which agents share parameters, and the regrouping of their data for stacked learners."""

import numpy as np

from mahrl.core.arrays import Array, Ints
from mahrl.core.spec import Spec

WHOLE_TEAM = ("next_times", "states", "next_states")  # columns with no axis of agents
_UNUSED = ("episode", "skill_rewards", "next_skill_mask", "seeds", "snapshots")


class Groups:
    """A group for each distinct label. `of_agent` [agents] says which one each agent is in."""

    def __init__(self, labels: tuple[str, ...]) -> None:
        numbers = {label: i for i, label in enumerate(dict.fromkeys(labels))}
        self.names = list(numbers)
        self.of_agent: Ints = np.array([numbers[label] for label in labels])
        self.sizes = np.bincount(self.of_agent)
        # [groups, the largest's size] Each group's agents; a smaller group is padded with agent 0.
        self.filled = np.arange(self.sizes.max()) < self.sizes[:, None]
        self.members: Ints = np.zeros(self.filled.shape, np.int64)
        self.members[self.filled] = self.of_agent.argsort(kind="stable")
        self.seats: Ints = np.empty_like(self.of_agent)  # [agents] each one's place in its group
        self.seats[self.members[self.filled]] = self.filled.nonzero()[1]

    @classmethod
    def sharing(cls, spec: Spec, by: str) -> Groups:
        """`by` is "agent", "type" or "all". Opponents never share."""
        labels = {"agent": spec.agents, "type": spec.kinds, "all": ("",) * len(spec.agents)}[by]
        if len(set(zip(labels, spec.sides, strict=False))) > len(set(labels)):
            pairs = zip(spec.sides, labels, strict=True)
            labels = tuple(f"{side}_{label}" if label else side for side, label in pairs)
        return cls(labels)

    @classmethod
    def of_sides(cls, spec: Spec) -> Groups:
        """One group, if no agents are opposed."""
        return cls(spec.sides or ("",) * len(spec.agents))

    def __len__(self) -> int:
        return len(self.names)

    def stack(self, column: Array, envs: int) -> Array:
        """[groups, steps, streams, ...] from a segment's column [envs * steps, agents, ...].

        A stream is one member of the group in one env, env after env.
        """
        steps, rest = len(column) // envs, column.shape[2:]
        taken = column.take(self.members, axis=1).reshape(envs, steps, *self.members.shape, *rest)
        streams = envs * self.members.shape[1]
        return np.ascontiguousarray(taken.swapaxes(0, 2)).reshape(len(self), steps, streams, *rest)

    def streams(self, transitions: dict[str, Array], envs: int) -> dict[str, Array]:
        """A segment's columns, stacked. "acted" is false for padding and for absent agents."""
        table = {
            name: self.stack(self._for_each(column) if name in WHOLE_TEAM else column, envs)
            for name, column in transitions.items()
            if name not in _UNUSED
        }
        table["acted"] &= np.tile(self.filled, envs)[:, None]
        return table

    def by_agent(self, rows: Array) -> Array:
        """[frames, agents] from [groups, frames * members, 1], as `stack` gives single steps."""
        return rows.reshape(len(self), -1, self.members.shape[1])[self.of_agent, :, self.seats].T

    def _for_each(self, column: Array) -> Array:
        return column[:, None].repeat(len(self.of_agent), axis=1)
