"""The rover domain: turns its settings into arrays, and steps batches of episodes."""

import math
from typing import Any

import numpy as np

from mahrl import noise
from mahrl.arrays import Array, Flags, Floats, Ints, Seeds
from mahrl.domains.base import Domain
from mahrl.domains.rover import kernels
from mahrl.domains.rover.script import script
from mahrl.domains.rover.settings import Layout, RoverSettings
from mahrl.errors import InputError
from mahrl.problems import checked

START_AREA = (0.35, 0.65)  # of each side


class Rover(Domain):
    def __init__(self, settings: RoverSettings) -> None:
        self.settings, self.spec = settings, settings.spec()
        self._channels = {name: i for i, name in enumerate(self.spec.channels)}
        self._rules, self.things, self._needs = self._rule(), self._list(), self._tabulate_needs()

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
            row["range2"] = _squared(kind.agent_range), _squared(kind.poi_range)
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

    def reset(self, seeds: Seeds, recorded: Flags, options: dict[str, Any] | None = None) -> None:
        layout = self.settings.layout
        if options and "layout" in options:
            layout = checked(Layout, options["layout"], "layout", self.settings.check_layout)
        spec, episodes, agents = self.spec, len(seeds), len(self.spec.agents)
        self._seeds, self._recorded, self._time = seeds, recorded, 0
        self.places = self._place(seeds, layout)
        visitors = agents if self.settings.visits == "in_turn" else 1
        self._streaks = np.zeros((episodes, len(self.things) - agents, visitors), np.int64)
        self._waiting = np.empty((episodes, len(self._needs)), np.int64)
        self._waiting[:] = self._needs[:, len(self.settings.agent_types) :].sum(axis=1)

        self.observations = np.empty((episodes, agents, spec.observation_size), np.float32)
        self.rewards = np.zeros((episodes, agents))
        self.skill_rewards = np.zeros((episodes, agents, len(spec.skills)), np.float32)
        self.terminated = np.zeros((episodes, agents), bool)
        self.truncated = np.zeros((episodes, agents), bool)
        kernels.observe(self._rules, self.things, self.places, self.observations)
        if self.settings.sensor.noise:
            self._blur(np.arange(episodes))

    def _place(self, seeds: Seeds, layout: Layout) -> Array:
        """[episodes, things] Where everything starts."""
        agents, (low, high) = len(self.spec.agents), START_AREA
        points = noise.uniform(seeds, 0, 2 * len(self.things)).reshape(len(seeds), -1, 2)
        points[:, :agents] = low + (high - low) * points[:, :agents]
        points *= self.settings.extent
        for name, point in layout.agents.items():
            points[:, self.spec.agents.index(name)] = point
        for name, given in layout.pois.items():
            if given:
                points[:, self.things["channel"] == self._channels[name]] = given
        places = np.zeros(points.shape[:2], kernels.PLACE)
        places["x"], places["y"], places["heading_x"] = points[..., 0], points[..., 1], 1
        return places

    def step(self, actions: Floats, live: Ints) -> Ints:
        time = self._time + 1
        if scale := self.settings.action_noise:
            actions, scales = actions.copy(), np.full(len(actions), scale)
            noise.perturb(actions, self._seeds, 2 * time, scales, live, -np.inf, np.inf)
        ended = kernels.step(
            actions,
            live,
            time,
            self._rules,
            self.things,
            self._needs,
            self.places,
            self._streaks,
            self._waiting,
            self._recorded,
            self.observations,
            self.rewards,
            self.skill_rewards,
            self.terminated,
            self.truncated,
        )
        if ended < 0:
            episode, agent, _ = np.argwhere(~np.isfinite(actions[live]))[0]
            action, name = actions[live[episode], agent].tolist(), self.spec.agents[agent]
            raise InputError(f"rover: {name} took the non-finite action {action} at step {time}")
        self._time = time
        if self.settings.sensor.noise:
            self._blur(live)
        if time == self.settings.steps:
            return live[:0]
        return live[~self.terminated[live, 0]] if ended else live

    def _blur(self, live: Ints) -> None:
        scales = np.full(len(self._seeds), self.settings.sensor.noise)
        noise.perturb(self.observations, self._seeds, 2 * self._time + 1, scales, live, 0.0, np.inf)

    def metrics(self) -> dict[str, Array]:
        complete = self.places["complete"][:, len(self.spec.agents) :]
        return {"success": self.terminated[:, 0], "pois_completed": complete.sum(axis=1)}

    def state(self) -> Floats:
        """Each agent's x and y, each POI's x and y, then 1 for each complete POI, else 0."""
        places = self.places
        points = np.stack([places["x"], places["y"]], axis=2).reshape(len(places), -1)
        complete = places["complete"][:, len(self.spec.agents) :]
        return np.concatenate([points, complete], axis=1, dtype=np.float32)

    def script(self) -> Floats:
        return script(self.settings, self.spec, self.things, self.places)


def _squared(distance: float | None) -> float:
    """A bound on squared distances, with slack so that rounding cannot exclude the bound itself."""
    return math.inf if distance is None else distance * distance * (1 + 1e-12)
