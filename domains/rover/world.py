"""The rover domain: turns its settings into arrays, and steps batches of episodes."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from mahrl.core import noise
from mahrl.core.arrays import Array, Doubles, Flags, Floats, Ints, Seeds
from mahrl.core.problems import checked
from mahrl.domains.base import Domain, as_snapshots, from_snapshots
from mahrl.domains.rover import kernels
from mahrl.domains.rover.kernels import COMPLETE, HEADING_X, STREAK, WAITING, X, Y
from mahrl.domains.rover.script import script
from mahrl.domains.rover.settings import Layout, RoverSettings
from mahrl.errors import InputError
from mahrl.jobs import Table

START_AREA = (0.35, 0.65)  # of each side
LAYOUT, ACTION_NOISE, SENSOR_NOISE, ORDER = range(4)  # purposes of random numbers


class Rover(Domain):
    def __init__(self, settings: RoverSettings) -> None:
        super().__init__(settings.spec())
        self.settings = settings
        self._channels = {name: i for i, name in enumerate(self.spec.channels)}
        self._rules, self.things, self._needs = self._rule(), self._list(), self._tabulate_needs()
        self._poi_channels = channels = self.things["channel"][len(self.spec.agents) :]
        self._waiting: Ints = (self._needs @ np.bincount(channels))[channels]

    def _rule(self) -> Array:
        settings, rules = self.settings, np.zeros(1, kernels.RULES)
        rules["width"], rules["height"] = settings.extent
        rules["total_value"] = sum(kind.count * kind.value for kind in settings.pois.values())
        rules["steps"], rules["hold"] = settings.steps, settings.hold
        rules["sectors"], rules["falloff"] = settings.sensor.sectors, settings.sensor.falloff
        rules["agent_types"] = len(settings.agent_types)
        rules["density"] = settings.sensor.model == "density"
        rules["fraction"] = settings.reward == "fraction"
        rules["in_turn"] = settings.visits == "in_turn"
        rules["drawn"] = settings.order == "drawn"
        rules["body_frame"] = settings.frame == "body"
        rules["proximity"] = settings.skill_reward == "proximity"
        return rules

    def _list(self) -> Array:
        agents, pois = self.settings.agent_types, self.settings.poi_types
        types = np.zeros(len(self._channels), kernels.THING)
        types["channel"] = np.arange(len(types))
        types["value"] = [1] * len(agents) + [kind.value for kind in pois.values()]
        types["long_sector"] = -1
        for row, kind in zip(types, agents.values(), strict=False):
            radius = self.settings.radius if kind.radius is None else kind.radius
            row["speed"], row["radius"], row["radius2"] = kind.speed, radius, _squared(radius)
            row["agent_range2"], row["poi_range2"] = map(
                _squared, (kind.agent_range, kind.poi_range)
            )
            if kind.long_range:
                row["long_sector"] = kind.long_range.sector
                row["long_range2"] = _squared(kind.long_range.range)
        counts = [kind.count for kind in agents.values()] + [kind.count for kind in pois.values()]
        return np.repeat(types, counts)

    def _tabulate_needs(self) -> Ints:
        needs = np.zeros((len(self._channels),) * 2, np.int64)
        for name, poi in self.settings.poi_types.items():
            for other, need in (poi.coupling | dict.fromkeys(poi.after, 1)).items():
                if other in self._channels:
                    needs[self._channels[name], self._channels[other]] = need
        return needs

    def prepare(self, recorded: Flags, most_steps: int | None = None) -> None:
        super().prepare(recorded)
        episodes, agents = self.rewards.shape
        streaks = agents if self.settings.visits == "in_turn" else 1
        self._episodes = np.arange(episodes)  # the one in each column of the state
        self._places = np.zeros((4, len(self.things), episodes))
        self._status = np.zeros((STREAK + streaks, len(self.things) - agents, episodes), np.int32)
        self._paths: Doubles | None = None

    def keep_paths(self) -> None:
        self._paths = np.empty((self.settings.steps, len(self.seeds), 2, len(self.things)))

    def start(self, episodes: Ints, seeds: Seeds, options: dict[str, Any] | None = None) -> None:
        layout = self.settings.layout
        if options and "layout" in options:
            layout = checked(Layout, options["layout"], "layout", self.settings.check_layout)
        first = len(self.live)
        super().start(episodes, seeds)
        # The columns after the live ones belong to no episode that matters any more.
        columns = slice(first, len(self.live))
        self._episodes = np.concatenate([self.live, self.idle()])
        self.live = self._episodes[: len(self.live)]

        places = self._place(seeds, layout)
        status = np.zeros((*self._status.shape[:2], len(seeds)), np.int32)
        status[WAITING] = self._first_waiting(seeds)
        self._places[..., columns], self._status[..., columns] = places, status
        kernels.observe(self._rules, self.things, places, status, episodes, self.observations)
        self._finish_sensing(episodes, status)

    def _first_waiting(self, seeds: Seeds) -> Ints:
        """[POIs, episodes or 1] How many POIs must be completed before each."""
        if self.settings.order == "fixed":
            return self._waiting[:, None]
        draws = noise.uniform(seeds, ORDER, np.zeros(len(seeds), np.int64), len(self._channels))
        counts = np.bincount(self._poi_channels)
        waiting: Ints = ((draws[:, None] < draws[..., None]) @ counts).T[self._poi_channels]
        return waiting

    def _place(self, seeds: Seeds, layout: Layout) -> Doubles:
        """[planes, things, episodes] Where everything starts."""
        agents, (low, high) = len(self.spec.agents), START_AREA
        points = noise.uniform(seeds, LAYOUT, np.zeros(len(seeds), np.int64), 2 * len(self.things))
        points = points.reshape(len(seeds), -1, 2)
        points[:, :agents] = low + (high - low) * points[:, :agents]
        points *= self.settings.extent
        for name, point in layout.agents.items():
            points[:, self.spec.agents.index(name)] = point
        for name, given in layout.pois.items():
            if given:
                points[:, self.things["channel"] == self._channels[name]] = given
        places = np.zeros((4, len(self.things), len(seeds)))
        places[X : Y + 1], places[HEADING_X] = points.T, 1
        return places

    def step(self, actions: Floats) -> None:
        live = self.live
        if scale := self.settings.action_noise:
            actions, scales = actions.copy(), np.full(len(actions), scale)
            noise.perturb(
                actions, self.seeds, ACTION_NOISE, self.times, scales, live, noise.UNCLIPPED
            )
        going_on = kernels.step(
            actions,
            len(live),
            self.times,
            self._rules,
            self.things,
            self._needs,
            self._places,
            self._status,
            self._episodes,
            self.recorded,
            self.observations,
            self.rewards,
            self.skill_rewards,
            self.terminated,
            self.truncated,
        )
        if going_on < 0:
            episode, agent, _ = np.argwhere(~np.isfinite(actions[live]))[0]
            action, name = actions[live[episode], agent].tolist(), self.spec.agents[agent]
            time = self.times[live[episode]] + 1
            raise InputError(f"rover: {name} took the non-finite action {action} at step {time}")
        if self._paths is not None:
            self._paths[self.times[live] - 1, live] = self._places[
                X : Y + 1, :, : len(live)
            ].transpose(2, 0, 1)
        self._finish_sensing(live, self._status)
        if going_on < len(live):
            self.live = live[:going_on]

    def _finish_sensing(self, live: Ints, status: Array) -> None:
        sensor, seen = self.settings.sensor, self.observations
        if sensor.noise:
            scales = np.full(len(self.seeds), sensor.noise)
            noise.perturb(seen, self.seeds, SENSOR_NOISE, self.times, scales, live, (0.0, np.inf))
        if sensor.due:
            due = seen[..., len(self._channels) * sensor.sectors :]
            kernels.show_due(self.things, status, live, due)

    def survey(self) -> tuple[Array, Array, Flags, Ints]:
        """Points and headings [episodes, things] as x + iy; COMPLETE and WAITING [*, POIs]."""
        columns = self._episodes.argsort()
        x, y, heading_x, heading_y = self._places[..., columns].transpose(0, 2, 1)
        complete, waiting = (self._status[plane].T[columns] for plane in (COMPLETE, WAITING))
        return x + 1j * y, heading_x + 1j * heading_y, complete > 0, waiting

    def metrics(self) -> Table:
        completed = np.empty(len(self._episodes), np.int64)
        completed[self._episodes] = self._status[COMPLETE].sum(axis=0)
        return {"success": self.terminated[:, 0], "pois_completed": completed}

    def state(self) -> Floats:
        """Each agent's x and y, each POI's x and y, then 1 for each complete POI, else 0.

        Under a drawn order, it ends with how many open POIs come before each.
        """
        points, _, complete, waiting = self.survey()
        parts = [np.ascontiguousarray(points).view(np.float64), complete]
        parts += [waiting] * (self.settings.order == "drawn")
        return np.concatenate(parts, axis=1, dtype=np.float32)

    def snapshots(self, episodes: Ints) -> list[bytes]:
        return as_snapshots([self._places.T, self._status.T], self._episodes.argsort()[episodes])

    def restore(self, episodes: Ints, snapshots: Sequence[bytes]) -> None:
        columns = self._episodes.argsort()[episodes]
        from_snapshots(snapshots, [self._places.T, self._status.T], columns)

    def counterfactuals(self, copies: int) -> Doubles:
        assert self._paths is not None
        agents, first = len(self.spec.agents), np.zeros(self._status.shape[:2], np.int32)
        each = np.eye(agents, dtype=np.float32)
        waiting = np.broadcast_to(self._first_waiting(self.seeds), self._status.shape[1:])
        earned = partial(kernels.returns_of_crowds, self._rules, self.things, self._needs, first)
        # The team as it was; without each agent; then with the most copies of each.
        bounds = 1 + np.hstack([0 * each[:, :1], -each, *[copies * each] * bool(copies)])
        changes = np.zeros((len(self.times), agents, 1 + copies))
        for episode, (own, steps) in enumerate(zip(changes, self.times, strict=True)):
            first[WAITING], path = waiting[:, episode], self._paths[:steps, episode].copy()
            returns = earned(path, bounds)
            own[:, 0], own[:, -1] = (returns[1:] - returns[0]).reshape(-1, agents)[[0, -1]]
            # More agents never complete less, so fewer copies matter only where the most do.
            if copies > 1 and len(useful := np.flatnonzero(own[:, -1])):
                crowds = 1 + np.kron(each[:, useful], np.arange(1, copies, dtype=np.float32))
                own[useful, 1:-1] = earned(path, crowds).reshape(len(useful), -1) - returns[0]
        return changes

    def script(self) -> Floats:
        return script(self.settings, self.spec, self.things, *self.survey())


def _squared(distance: float | None) -> float:
    """A bound on squared distances, with slack so that rounding cannot exclude the bound itself."""
    return math.inf if distance is None else distance * distance * (1 + 1e-12)
