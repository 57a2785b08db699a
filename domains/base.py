"""What a domain provides: a batch of episodes, stepped together on arrays."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal

import numpy as np

from mahrl.core.arrays import Array, Doubles, Flags, Floats, Ints, Seeds
from mahrl.core.findings import Findings
from mahrl.core.observations import ObservationBatch
from mahrl.core.sketch import Site, Sketch
from mahrl.core.spaces import Space
from mahrl.core.spec import Spec
from mahrl.jobs import Job, Table
from mahrl.schema import Part

ROWS_IN_A_BATCH = 512  # agents in all its episodes, so that they stay in a core's cache


class Domain(ObservationBatch, ABC):
    """Its arrays are made once for a batch and then rewritten in place."""

    agents_may_leave = False  # before their episode ends, and still be paid

    def prepare(self, recorded: Flags, most_steps: int | None = None) -> None:
        """Make a batch in which nothing is live yet. Only `recorded` episodes need skill rewards.

        A domain whose episodes may outlast `spec.steps` must truncate them at `most_steps`.
        """
        self.allocate(len(recorded))
        shape = self.active.shape
        self.recorded, self.seeds = recorded, np.zeros(len(recorded), np.uint64)
        self.live: Ints = np.arange(0)  # in any order
        # What the latest step gave.
        self.acted, self.rewards = np.ones(shape, bool), np.zeros(shape)
        self.terminated, self.truncated = np.zeros(shape, bool), np.zeros(shape, bool)
        self.skill_rewards = np.zeros((*shape, len(self.spec.skills)), np.float32)
        self.took_part = np.ones(shape, bool)  # at any time in the episode

    def start(self, episodes: Ints, seeds: Seeds, options: dict[str, Any] | None = None) -> None:
        """Begin `episodes`, none of which is live. A subclass then fills their observations."""
        self.seeds[episodes], self.times[episodes] = seeds, 0
        self.terminated[episodes] = self.truncated[episodes] = False
        self.live = np.concatenate([self.live, episodes])

    def idle(self) -> Ints:
        """The episodes that are not live, in order."""
        flags = np.ones(len(self.seeds), bool)
        flags[self.live] = False
        return np.flatnonzero(flags)

    def reset(self, seeds: Seeds, recorded: Flags, options: dict[str, Any] | None = None) -> None:
        """A new batch with every episode begun."""
        self.prepare(recorded)
        self.start(np.arange(len(seeds)), seeds, options)

    @abstractmethod
    def step(self, actions: Floats) -> None:
        """Step the live episodes by `actions` [episodes, agents, *]. Others get rewards of 0."""

    def metrics(self) -> Table:
        """Metrics [episodes] about how each episode stands, with "success" if that has meaning."""
        return {}

    def state(self) -> Floats:
        """[episodes, spec.state_size] The whole world, for central critics."""
        raise NotImplementedError

    def snapshots(self, episodes: Ints) -> list[bytes]:
        """For each, all that decides its future besides its seed, its time and what agents see."""
        raise NotImplementedError

    def restore(self, episodes: Ints, snapshots: Sequence[bytes]) -> None:
        """The reverse, for episodes that have just been started from the same seeds."""
        raise NotImplementedError

    @property
    def has_snapshots(self) -> bool:
        """A subclass with a `step` of its own may hold more than its parent's snapshots do."""
        ours = next(
            each for each in type(self).__mro__ if {"step", "snapshots"} & vars(each).keys()
        )
        return "snapshots" in vars(ours)

    def picture(self, episode: int) -> Array:
        """[height, width, 3] bytes, for a domain that draws itself and has no sketches."""
        raise NotImplementedError

    def keys_to_actions(self) -> Mapping[frozenset[str], int]:
        """The options that keys held together stand for, if the domain has customary ones."""
        return {}

    def keep_paths(self) -> None:
        """Called after `prepare`, if `counterfactuals` will be."""

    def counterfactuals(self, copies: int) -> Doubles:
        """[episodes, agents, 1 + copies] How the return of the paths just taken would change.

        First without the agent, then with 1 to `copies` more of it. See `Spec.has_counterfactuals`.
        """
        raise NotImplementedError

    def close(self) -> None:
        """Release what it holds outside this process."""


def returns_by_agent(spec: Spec, returns: Doubles) -> Table:
    """As metrics, from [episodes, agents]. A lone agent's, and sides', are reported anyway."""
    if len(spec.agents) == 1 or spec.sides:
        return {}
    return {f"return/{agent}": returns[:, i] for i, agent in enumerate(spec.agents)}


def as_snapshots(arrays: Sequence[Array], rows: Ints) -> list[bytes]:
    """Those rows of arrays [episodes, ...], each row's values joined."""
    flat = [each[rows].reshape(len(rows), -1).copy().view(np.uint8) for each in arrays]
    return [row.tobytes() for row in np.concatenate(flat, axis=1)]


def from_snapshots(snapshots: Sequence[bytes], arrays: Sequence[Array], rows: Ints) -> None:
    layout = np.dtype([("", each.dtype, each.shape[1:]) for each in arrays])
    records = np.frombuffer(b"".join(snapshots), layout)
    for array, name in zip(arrays, layout.names or (), strict=True):
        array[rows] = records[name]


class DomainSettings(Part, ABC):
    """A domain's keys. Its module stays light, so that a bad config is refused at once."""

    KIND = "domain"
    # Its own defaults for keys of other sections, as {section: {key: value}}.
    DEFAULTS: ClassVar[dict[str, dict[str, Any]]] = {}

    SKETCHES: ClassVar[bool] = False  # whether it has `places` and `sites`
    WANTS_WORKERS: ClassVar[bool] = False  # even for one episode: it is slow, or it may crash

    @abstractmethod
    def spec(self) -> Spec: ...

    @abstractmethod
    def build(self) -> Domain: ...

    @property
    def title(self) -> str:
        """What tells its demonstrations from another domain's. A plugin's folder is left out."""
        return self.id.rpartition("/")[2] if ".py:" in self.id else self.id

    @property
    def usual_selector(self) -> Literal["evolved", "comparing", "ppo"]:
        """What `auto` selectors are if it has readings. "comparing" ones evolve too."""
        return "evolved"

    def given(self, findings: Findings) -> DomainSettings:
        """The domain, with whatever mends a survey of it found to be needed."""
        return self

    def drawing(self) -> DomainSettings:
        """The domain, made ready for `Domain.picture`."""
        return self

    def places(self, states: Floats) -> Floats:
        """[frames, agents, 2] Where the agents are in `states` [frames, *]."""
        raise NotImplementedError

    def sites(self, states: Floats) -> tuple[tuple[float, float], list[Site]]:
        """The world's extent and fixed places, from an episode's `states` [steps + 1, *]."""
        raise NotImplementedError

    def sketch(self, steps: Table) -> Sketch:
        """From the transitions of one `watched` episode."""
        states = np.concatenate([steps["states"][:1], steps["next_states"]])
        extent, sites = self.sites(states)
        return Sketch(extent, self.places(states), sites)

    def watched(self, job: Job) -> Job:
        """The job, made to record all that pictures and traces need."""
        return replace(job, with_states=self.SKETCHES and bool(job.recorded.any()))

    def episode_bytes(self) -> int:
        """About how much memory one episode of a batch takes."""
        return self.spec().frame_bytes

    def batch_episodes(self, spec: Spec) -> int:
        """The most episodes worth stepping together."""
        return max(ROWS_IN_A_BATCH // len(spec.agents), 16)


class BuiltInSettings(DomainSettings):
    """Its world is imported only when it is built, since that loads numba."""

    WORLD: ClassVar[str]

    def build(self) -> Domain:
        world: Domain = pkgutil.resolve_name(self.WORLD)(self)
        return world


def one_agent_spec(seen: Space, options: int, steps: int | None, has_script: bool = True) -> Spec:
    """For a built-in world whose one agent picks among so many options."""
    action = Space("Discrete", (), "int64", sizes=(options,), starts=(0,))
    spec = Spec(("agent_0",), ("agent",), (seen,), (action,), steps)
    return replace(spec, has_script=has_script, is_scaled=True)
