"""What is asked of a rollout, and what comes back."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from mahrl.core.arrays import Array, Doubles, Flags, Ints, Parameters, Seeds
from mahrl.core.findings import Findings

if TYPE_CHECKING:
    from mahrl.rollout.start_states import StartStates

CACHED_BYTES = 288 * 1024  # the most weights in a job that stay in a core's cache
STREAMED_BYTES = 6 * 2**20  # or in the shared cache, if that is too few teams to pay for Python
LEAST_CACHED_TEAMS = 4

Table = dict[str, Array]  # named columns of equal length
World = Literal["train", "test"]


@dataclass(frozen=True)
class Segment:
    """Makes a job go on with episodes in flight for a set number of steps, restarting as they end.

    A worker keeps a slot's environments between jobs. One that lacks them replays `history`.
    """

    steps: int
    envs: int  # in all jobs together: an env's next seed is its present one plus this
    carry: Table  # [envs, ...] from the result before; empty at the start
    history: Sequence[Sequence[Array]] | None  # each env's actions since its reset, in pieces
    slot: int = 0  # its first env


@dataclass(frozen=True)
class Job:
    """Episodes for some teams. The four arrays are [teams, episodes]."""

    parameters: Parameters
    seeds: Seeds  # of the worlds
    action_seeds: Seeds  # of the policies' own randomness
    noise: Doubles  # 1 explores; 0 is greedy, unless the parameter "sampled" says otherwise
    recorded: Flags  # whether to bring back the transitions
    gamma: float = 1.0
    world: World = "train"
    most_steps: int | None = None  # the budget's own limit on an episode
    segment: Segment | None = None
    start: StartStates | None = None
    with_states: bool = False  # record the domain's `state` too
    with_snapshots: bool = False  # and its `snapshots`; every episode must then be recorded
    copies: int | None = None  # ask for the domain's `counterfactuals`, with so many copies
    # If set, the world is surveyed and no team plays. "sides" also infers those.
    survey: Literal["repeats", "sides"] | None = None

    @classmethod
    def greedy(
        cls, parameters: Parameters, seeds: Seeds, world: World = "train", *, record: bool = False
    ) -> Job:
        """One team's episodes, one for each of `seeds`, with no exploration."""
        seeds = seeds[None]
        quiet, recorded = np.zeros(seeds.shape), np.full(seeds.shape, record)
        return cls(parameters, seeds, ~seeds, quiet, recorded, world=world)

    @property
    def steps(self) -> int | None:
        """After how many it stops, though episodes are in flight."""
        stretch = self.segment or self.start
        return stretch.steps if stretch else None

    def split(self, most_episodes: int, workers: int = 1) -> list[Job]:
        """Smaller jobs of nearly equal size, whose episodes in order are this job's.

        An episode plays the same in any batch, so the cut changes no result.
        """
        teams, episodes = self.seeds.shape
        if teams == 1:
            fair_share = -(-episodes // workers)
            most_episodes = fair_share if self.segment else min(fair_share, most_episodes)
        team_bytes = sum(array[0].nbytes for array in self.parameters.values() if len(array) > 1)
        room = CACHED_BYTES if LEAST_CACHED_TEAMS * team_bytes <= CACHED_BYTES else STREAMED_BYTES
        most_teams = max(min(room // max(team_bytes, 1), most_episodes // episodes), 1)
        if teams <= most_teams and episodes <= most_episodes:
            return [self]
        return [
            self._part(rows, columns)
            for rows in _even_slices(teams, most_teams, workers)
            for columns in _even_slices(episodes, most_episodes)
        ]

    def _part(self, teams: slice, episodes: slice) -> Job:
        if segment := self.segment:
            carry = rows_of(segment.carry, episodes)
            history = segment.history and segment.history[episodes]
            segment = replace(segment, carry=carry, history=history, slot=episodes.start)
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
            segment=segment,
            start=self.start and self.start.part(episodes),
        )

    def for_holder_of(self, slots: set[int]) -> Job:
        """The job as sent to a worker: a slot's history goes only once. `slots` is added to."""
        if not self.segment:
            return self
        if self.segment.slot in slots:
            return replace(self, segment=replace(self.segment, history=None))
        slots.add(self.segment.slot)
        return self


def _even_slices(count: int, most: int, multiple: int = 1) -> list[slice]:
    """If there are more than `multiple`, every worker gets the same number."""
    parts = -(-count // most)
    parts = min(-(-parts // multiple) * multiple, count) if parts > multiple else parts
    return [slice(count * i // parts, count * (i + 1) // parts) for i in range(parts)]


@dataclass(frozen=True)
class Result:
    """The episodes that ended: team after team, or in a segment, env after env."""

    returns: Doubles  # [episodes], the mean over the agents that took part
    discounted: Doubles  # the same under the job's gamma
    lengths: Ints
    frames: int = 0
    metrics: Table = field(default_factory=dict)  # the domain's own; NaN where one is not given
    # [frames, ...] of the recorded episodes, in the order of "episode" and then of time.
    # `lockstep.py` lists the columns.
    transitions: Table = field(default_factory=dict)
    carry: Table = field(default_factory=dict)  # [envs, ...] what a segment leaves in flight
    # [episodes, agents, 1 + copies] if the job asked for them. See `Domain.counterfactuals`.
    counterfactuals: Doubles | None = None
    # When each of the joined jobs ended, and its number of episodes or envs.
    arrivals: tuple[tuple[float, int], ...] = ()
    by_side: Doubles | None = None  # `side_returns`, if the domain has sides
    findings: Findings | None = None  # of a survey

    @property
    def side_returns(self) -> Doubles:
        """[2, episodes, sides] Plain, then discounted. Without sides, all agents are one."""
        if self.by_side is None:
            return np.array([self.returns, self.discounted])[..., None]
        return self.by_side

    def stamped(self, batch: int) -> Result:
        return replace(self, arrivals=((time.monotonic(), batch),))

    def first(self, episodes: int) -> Result:
        """With the scores of so many episodes alone. It keeps all the transitions."""
        changes = self.counterfactuals
        return replace(
            self,
            returns=self.returns[:episodes],
            discounted=self.discounted[:episodes],
            lengths=self.lengths[:episodes],
            metrics={name: column[:episodes] for name, column in self.metrics.items()},
            counterfactuals=None if changes is None else changes[:episodes],
            by_side=None if self.by_side is None else self.by_side[:, :episodes],
        )

    @classmethod
    def join(cls, parts: Sequence[Result]) -> Result:
        """One result that shares no memory with `parts`, each of which is stamped."""
        recorded, first = [], 0
        for part in parts:
            if part.transitions:
                recorded.append(part.transitions | {"episode": part.transitions["episode"] + first})
            first += sum(batch for _, batch in part.arrivals)
        changes = [part.counterfactuals for part in parts if part.counterfactuals is not None]
        by_side = [part.by_side for part in parts if part.by_side is not None]
        return cls(
            np.concatenate([part.returns for part in parts]),
            np.concatenate([part.discounted for part in parts]),
            np.concatenate([part.lengths for part in parts]),
            sum(part.frames for part in parts),
            join_sparse([(part.metrics, len(part.lengths)) for part in parts]),
            join_tables(recorded),
            join_tables([part.carry for part in parts]),
            np.concatenate(changes) if changes else None,
            tuple(arrival for part in parts for arrival in part.arrivals),
            np.concatenate(by_side, axis=1) if by_side else None,
            parts[0].findings,
        )


def join_tables(tables: Sequence[Table]) -> Table:
    names = tables[0] if tables else ()
    return {name: np.concatenate([table[name] for table in tables]) for name in names}


def rows_of(table: Table, rows: Array | slice) -> Table:
    return {name: column[rows] for name, column in table.items()}


def join_sparse(tables: Sequence[tuple[Table, int]]) -> Table:
    """Join (table, length) pairs, with NaN where a table lacks a column."""
    names = sorted({name for table, _ in tables for name in table})
    return {
        name: np.concatenate(
            [table[name] if name in table else np.full(length, np.nan) for table, length in tables],
            dtype=np.float64,
        )
        for name in names
    }
