"""What is asked of a rollout, and what comes back."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from mahrl.arrays import Array, Doubles, Flags, Ints, Parameters, Seeds

# A job is sized so that its weights and its agents' rows stay in a core's cache. The cut
# never depends on the number of workers.
JOB_BYTES = 288 * 1024
JOB_ROWS = 512


@dataclass(frozen=True)
class Job:
    """Episodes for some teams. The four arrays are [teams, episodes]."""

    parameters: Parameters
    seeds: Seeds  # of the worlds
    action_seeds: Seeds  # of the policies' own randomness
    noise: Doubles  # how much to explore; 0 is greedy
    recorded: Flags  # whether to bring back the transitions
    gamma: float = 1.0
    world: Literal["train", "test"] = "train"

    @classmethod
    def greedy(
        cls, parameters: Parameters, seeds: Seeds, world: Literal["train", "test"] = "train"
    ) -> "Job":
        """One team's episodes, one for each of `seeds`, with no exploration and no record."""
        seeds = seeds[None]
        quiet, unrecorded = np.zeros(seeds.shape), np.zeros(seeds.shape, bool)
        return cls(parameters, seeds, ~seeds, quiet, unrecorded, world=world)

    def split(self, agents: int) -> list["Job"]:
        """Smaller jobs of nearly equal size, whose episodes in order are this job's."""
        teams, episodes = self.seeds.shape
        team_bytes = sum(array[0].nbytes for array in self.parameters.values() if len(array) > 1)
        most_episodes = max(JOB_ROWS // agents, 1)
        most_teams = max(min(JOB_BYTES // max(team_bytes, 1), most_episodes // episodes), 1)
        return [
            self._part(rows, columns)
            for rows in _even_slices(teams, most_teams)
            for columns in _even_slices(episodes, most_episodes)
        ]

    def _part(self, teams: slice, episodes: slice) -> "Job":
        return replace(
            self,
            parameters={
                name: array if len(array) == 1 else array[teams]
                for name, array in self.parameters.items()
            },
            seeds=self.seeds[teams, episodes],
            action_seeds=self.action_seeds[teams, episodes],
            noise=self.noise[teams, episodes],
            recorded=self.recorded[teams, episodes],
        )


def most_jobs(teams: int, episodes: int, agents: int) -> int:
    """The most jobs that `split` can make, whatever the size of the networks."""
    return teams * -(-episodes // max(JOB_ROWS // agents, 1))


def _even_slices(count: int, most: int) -> list[slice]:
    parts = -(-count // most)
    return [slice(count * i // parts, count * (i + 1) // parts) for i in range(parts)]


@dataclass(frozen=True)
class Result:
    """A job's episodes, team after team."""

    returns: Doubles  # [episodes, agents]
    discounted: Doubles  # [episodes, agents], the same under the job's gamma
    lengths: Ints  # [episodes]
    metrics: dict[str, Array]  # the domain's own, each [episodes]; "success" if it has one
    # Columns [frames, ...] of the recorded episodes: episode, observations, actions, rewards,
    # next_observations, terminated, truncated, and what the domain and the policy add.
    transitions: dict[str, Array] = field(default_factory=dict)

    @property
    def frames(self) -> int:
        return int(self.lengths.sum())

    @classmethod
    def join(cls, parts: Sequence["Result"]) -> "Result":
        recorded, first = [], 0
        for part in parts:
            if part.transitions:
                recorded.append(part.transitions | {"episode": part.transitions["episode"] + first})
            first += len(part.lengths)
        return cls(
            np.concatenate([part.returns for part in parts]),
            np.concatenate([part.discounted for part in parts]),
            np.concatenate([part.lengths for part in parts]),
            _join_columns([part.metrics for part in parts]),
            _join_columns(recorded),
        )


def _join_columns(tables: Sequence[dict[str, Array]]) -> dict[str, Array]:
    names = tables[0] if tables else ()
    return {name: np.concatenate([table[name] for table in tables]) for name in names}
