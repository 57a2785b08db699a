"""The rover's keys, and the worlds that it refuses."""

import graphlib
import math
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from mahrl.core.arrays import Floats
from mahrl.core.sketch import Site
from mahrl.core.spaces import Space
from mahrl.core.spec import Skill, Spec
from mahrl.domains.base import BuiltInSettings
from mahrl.errors import SettingError, refuse_unknown
from mahrl.schema import (
    REPLACED,
    Amount,
    Count,
    Number,
    Positive,
    Settings,
    Whole,
    expecting,
    key,
    section,
)

MOST_THINGS = 10_000  # agents, and POIs

Range = Annotated[
    Amount | None, BeforeValidator(lambda value: None if value == math.inf else value)
]
Point = Annotated[tuple[Number, Number], expecting("a point, [x, y]")]
Size = Annotated[
    Positive | tuple[Positive, Positive], expecting("a positive number or [width, height]")
]


class LongRange(Settings):
    sector: Whole = key(..., "The sector that sees further.")
    range: Amount = key(..., "How far it sees both POIs and agents.")


class AgentType(Settings):
    count: Whole = key(..., "How many agents of this type.")
    speed: Amount = key(1.0, "The longest move along each axis in one step.")
    poi_range: Range = key(None, "How far it senses POIs; null is unlimited.")
    agent_range: Range = key(None, "How far it senses other agents; null is unlimited.")
    radius: Amount | None = key(None, "Its own `radius`; null takes the world's.")
    long_range: LongRange | None = key(None, "A longer range in one sector.")


class PoiType(Settings):
    count: Whole = key(..., "How many POIs of this type.")
    value: Positive = key(1.0, "Its weight in `fraction` rewards and in sensor readings.")
    coupling: dict[str, Whole] = key(..., "How many agents of each type must be at it.")
    after: tuple[str, ...] = key((), "POI types that must all be complete first.")


class Sensor(Settings):
    sectors: Annotated[Count, Field(le=3600)] = key(4, "Equal sectors around the agent.")
    model: Literal["closest", "density"] = key(
        "closest", "A sector gives its nearest thing's reading, or the sum of all."
    )
    falloff: Amount = key(1.0, "A reading is value / max(distance, 1) ** falloff.")
    noise: Amount = key(0.0, "Standard deviation of the noise on readings, which stay at least 0.")
    due: bool = key(False, "End with a value for each POI type: 1 while it is due and open.")


class Layout(Settings):
    agents: Annotated[dict[str, Point], REPLACED] = key({}, "Starting points, by agent's name.")
    pois: Annotated[dict[str, tuple[Point, ...]], REPLACED] = key(
        {}, "Every POI's point, by POI type."
    )


class RoverSettings(BuiltInSettings):
    """UAVs and trucks complete points of interest (POIs), together and in order."""

    WORLD = "mahrl.domains.rover.world:Rover"
    SKETCHES = True
    DEFAULTS: ClassVar = {
        "validation": {"episodes": 400},
        "test": {"episodes": 1000, "interval_episodes": 100},
    }

    size: Size = key(20.0, "The side of a square world, or [width, height].")
    steps: Count = key(70, "An episode is truncated after this many steps.")
    radius: Amount = key(2.0, "An agent at most this far from a POI is at it.")
    agents: Annotated[dict[str, AgentType], REPLACED] = Field(
        default_factory=lambda: {
            "uav": AgentType(count=2),
            "truck": AgentType(count=0, poi_range=3),
        },
        description="The agent types, by any names.",
    )
    pois: Annotated[dict[str, PoiType], REPLACED] = Field(
        default_factory=lambda: {
            "A": PoiType(count=1, coupling={"uav": 2}),
            "B": PoiType(count=1, coupling={"uav": 2}, after=("A",)),
        },
        description="The POI types, by any names.",
    )
    order: Literal["fixed", "drawn"] = key(
        "fixed", "With `drawn`, each episode draws an order of the POI types, in place of `after`."
    )
    sensor: Sensor = section(Sensor, "What agents observe.")
    reward: Literal["all_or_nothing", "fraction"] = key(
        "all_or_nothing", "1 for the last POI, or each POI's share of the total value."
    )
    skill_reward: Literal["progress", "proximity"] = key(
        "progress", "A `go_to` skill earns the distance gained, or min(1, radius / distance)."
    )
    hold: Count = key(1, "The steps in a row that a coupling must last.")
    visits: Literal["at_once", "in_turn"] = key(
        "at_once", "With `in_turn`, distinct visitors add up over time."
    )
    frame: Literal["world", "body"] = key(
        "world", "With `body`, bearings and actions are relative to the last direction of travel."
    )
    action_noise: Amount = key(0.0, "Standard deviation of the noise added to actions.")
    layout: Layout = section(Layout, "Fixed starting points; what it leaves out is drawn.")

    @property
    def extent(self) -> tuple[float, float]:
        return self.size if isinstance(self.size, tuple) else (self.size, self.size)

    @property
    def agent_types(self) -> dict[str, AgentType]:
        return {name: kind for name, kind in self.agents.items() if kind.count}

    @property
    def poi_types(self) -> dict[str, PoiType]:
        return {name: kind for name, kind in self.pois.items() if kind.count}

    @property
    def usual_selector(self) -> Literal["evolved", "comparing", "ppo"]:
        """The smallest network is the likeliest to stumble on the one reward of a fixed chain.

        Gradients find the better order of many stages, unless a large team hides each one's part.
        """
        is_a_chain = self.reward == "all_or_nothing" and self.order == "fixed"
        if is_a_chain or len(self.poi_types) == 1:  # one type leaves nothing to compare
            return "evolved"
        is_a_puzzle = self.order == "drawn" or len(self.poi_types) > 4
        return "ppo" if is_a_puzzle and len(self.agent_kinds()) <= 4 else "comparing"

    def agent_kinds(self) -> dict[str, str]:
        """Each agent's type, by its name."""
        return {
            f"{name}_{i}": name for name, kind in self.agents.items() for i in range(kind.count)
        }

    def poi_order(self) -> list[str]:
        """The POI types, each later than those it waits for."""
        sorter = graphlib.TopologicalSorter[str](dict.fromkeys(self.pois, ()))
        for name, kind in self.pois.items():
            sorter.add(name, *kind.after)
        return list(sorter.static_order())

    def spec(self) -> Spec:
        kinds, sectors = self.agent_kinds(), self.sensor.sectors
        channels = {name: i for i, name in enumerate([*self.agent_types, *self.poi_types])}
        targets = [*self.poi_types, *(self.agent_types if len(kinds) > 1 else ())]
        seen = len(channels) * sectors + len(self.poi_types) * self.sensor.due
        return Spec(
            agents=tuple(kinds),
            kinds=tuple(kinds.values()),
            observation_spaces=(Space("Box", (seen,), low=(-1,)),) * len(kinds),
            action_spaces=(Space("Box", (2,), low=(-1.0, -1.0), high=(1.0, 1.0)),) * len(kinds),
            steps=self.steps,
            channels=tuple(channels),
            skills=tuple(
                Skill(f"{verb}_{target}", channels[target] * sectors)
                for target in targets
                for verb in ("go_to", "go_away_from")
            ),
            skill_inputs=sectors,
            has_readings=True,
            has_script=True,
            is_scaled=True,
            has_counterfactuals=True,
            state_size=2 * len(kinds)
            + (3 + (self.order == "drawn")) * sum(kind.count for kind in self.pois.values()),
        )

    def places(self, states: Floats) -> Floats:
        return states[:, : 2 * len(self.agent_kinds())].reshape(len(states), -1, 2)

    def sites(self, states: Floats) -> tuple[tuple[float, float], list[Site]]:
        kinds = [name for name, kind in self.pois.items() for _ in range(kind.count)]
        of_pois = states[:, 2 * len(self.agent_kinds()) :]
        places, complete, waiting = np.split(of_pois, [2 * len(kinds), 3 * len(kinds)], axis=1)
        points, done_at = places[0].reshape(-1, 2).tolist(), complete.argmax(axis=0).tolist()
        if self.order == "drawn":
            turns = np.unique(waiting[0], return_inverse=True)[1] + 1
            kinds = [f"{kind} ({turn})" for kind, turn in zip(kinds, turns, strict=True)]
        listed = zip(kinds, points, done_at, strict=True)
        return self.extent, [
            Site(kind, x, y, self.radius, at or None) for kind, (x, y), at in listed
        ]

    def episode_bytes(self) -> int:
        agents = sum(kind.count for kind in self.agents.values())
        pois = sum(kind.count for kind in self.pois.values())
        channels = len(self.agent_types) + len(self.poi_types)
        visitors = agents if self.visits == "in_turn" else 1
        return agents * (64 + 4 * channels * (self.sensor.sectors + 2)) + pois * (32 + 8 * visitors)

    @model_validator(mode="after")
    def _refuse_impossible_worlds(self) -> Self:
        groups: list[tuple[str, str, dict[str, Any]]] = [
            ("agents", "agent", self.agents),
            ("pois", "POI", self.pois),
        ]
        for name, noun, types in groups:
            total = sum(kind.count for kind in types.values())
            if not total:
                raise SettingError(name, f"the world has no {noun}s; give a type a count above 0")
            if total > MOST_THINGS:
                largest = max(types.items(), key=lambda item: item[1].count)[0]
                reason = f"{total:,} {noun}s are more than the limit of {MOST_THINGS:,}"
                raise SettingError(f"{name}.{largest}.count", reason)
        for name, kind in self.agents.items():
            if kind.long_range and kind.long_range.sector >= self.sensor.sectors:
                reason = f"the sectors are numbered 0 to {self.sensor.sectors - 1}"
                raise SettingError(f"agents.{name}.long_range.sector", reason)
        for name, poi in self.pois.items():
            self._check_poi(name, poi)
        try:
            self.poi_order()
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
            reason = f"the POI types wait for each other in a cycle: {' after '.join(cycle)}"
            raise SettingError(f"pois.{cycle[0]}.after", reason) from None
        if self.hold > self.steps:
            raise SettingError(
                "hold", f"{self.hold} steps do not fit in an episode of {self.steps}"
            )
        self.check_layout(self.layout)
        return self

    def _check_poi(self, name: str, poi: PoiType) -> None:
        if name in self.agents:
            raise SettingError(f"pois.{name}", "an agent type has the same name; rename one")
        if poi.after and self.order == "drawn":
            raise SettingError(f"pois.{name}.after", "choose it or order: drawn")
        for earlier in poi.after:
            reason = f"unknown POI type {earlier!r}"
            refuse_unknown(earlier, self.pois, f"pois.{name}.after", reason)
        if not any(poi.coupling.values()):
            raise SettingError(f"pois.{name}.coupling", "must ask for at least one agent")
        for kind, needed in poi.coupling.items():
            where = f"pois.{name}.coupling.{kind}"
            refuse_unknown(kind, self.agents, where, "unknown agent type")
            if poi.count and needed > (count := self.agents[kind].count):
                reason = f"needs {needed} agents of type {kind!r}, but the team has {count}"
                raise SettingError(where, f"{reason}; lower it or raise agents.{kind}.count")

    def check_layout(self, layout: Layout) -> None:
        agents, (width, height) = self.agent_kinds(), self.extent
        points: dict[str, tuple[tuple[float, float], ...]] = {}
        for name, point in layout.agents.items():
            refuse_unknown(name, agents, f"layout.agents.{name}", "unknown agent")
            points[f"layout.agents.{name}"] = (point,)
        for name, places in layout.pois.items():
            where = f"layout.pois.{name}"
            refuse_unknown(name, self.pois, where, "unknown POI type")
            if len(places) != self.pois[name].count:
                raise SettingError(
                    where, f"has {len(places)} points for {self.pois[name].count} POIs"
                )
            points[where] = places
        for where, places in points.items():
            for x, y in places:
                if not (0 <= x <= width and 0 <= y <= height):
                    reason = f"[{x:g}, {y:g}] lies outside the {width:g} x {height:g} world"
                    raise SettingError(where, reason)
