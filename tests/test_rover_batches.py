"""The compiled batches against the rules written out plainly, one episode at a time."""

import cmath
import math

import numpy as np
import pytest

import mahrl
from mahrl.domains.rover.settings import RoverSettings

pytestmark = pytest.mark.usefixtures("_workers_in_process")


class PlainRover:
    def __init__(self, settings, points):
        self.settings = settings
        self.kinds = [*settings.agent_kinds().values()]
        self.agents = range(len(self.kinds))
        self.kinds += [name for name, kind in settings.pois.items() for _ in range(kind.count)]
        self.open = set(range(len(self.agents), len(self.kinds)))
        self.points, self.headings = list(points), [1 + 0j] * len(self.agents)
        self.streaks = {}

    def sensed(self, agent, kind):
        own = self.settings.agents[self.kinds[agent]]
        reach = own.agent_range if kind in self.settings.agents else own.poi_range
        things = [i for i in {*self.agents, *self.open} - {agent} if self.kinds[i] == kind]
        spots = [self.points[i] for i in things]
        return [spot for spot in spots if abs(spot - self.points[agent]) <= (reach or math.inf)]

    def observe(self, agent):
        sensor, readings = self.settings.sensor, []
        for kind in dict.fromkeys(self.kinds):
            value = self.settings.pois[kind].value if kind in self.settings.pois else 1
            sectors = [[] for _ in range(sensor.sectors)]
            for spot in self.sensed(agent, kind):
                way = (spot - self.points[agent]) / self.headings[agent]
                sector = int(cmath.phase(way) % math.tau / math.tau * sensor.sectors) if way else 0
                sectors[sector].append(value / max(abs(way), 1) ** sensor.falloff)
            combine = sum if sensor.model == "density" else max
            readings += [combine(sector) if sector else -1 for sector in sectors]
        return readings

    def lasted(self, key, holds):
        self.streaks[key] = self.streaks.get(key, 0) + 1 if holds else 0
        return self.streaks[key] >= self.settings.hold

    def is_served(self, poi):
        kind, in_turn = self.settings.pois[self.kinds[poi]], self.settings.visits == "in_turn"
        if any(self.kinds[other] in kind.after for other in self.open):
            return False
        present = []
        for agent in self.agents:
            near = abs(self.points[agent] - self.points[poi]) <= self.settings.radius
            if in_turn:
                near = self.streaks.get((poi, agent), 0) >= self.settings.hold or self.lasted(
                    (poi, agent), near
                )
            present += [self.kinds[agent]] * bool(near)
        met = all(present.count(name) >= count for name, count in kind.coupling.items())
        return met if in_turn else self.lasted(poi, met)

    def step(self, actions):
        settings, before = self.settings, list(self.points)
        targets = [*settings.poi_types, *settings.agent_types]
        sensed = [[self.sensed(agent, kind) for kind in targets] for agent in self.agents]
        for agent, action in enumerate(np.clip(actions, -1, 1).tolist()):
            speed = settings.agents[self.kinds[agent]].speed
            to = before[agent] + complex(*action) * speed * self.headings[agent]
            to = self.points[agent] = complex(*np.clip([to.real, to.imag], 0, settings.extent))
            if settings.frame == "body" and to != before[agent]:
                self.headings[agent] = (to - before[agent]) / abs(to - before[agent])
        skill_rewards = []
        for agent in self.agents:
            for spots in sensed[agent]:
                spot = min(spots, key=lambda spot: abs(spot - before[agent]), default=None)
                gain = abs(spot - before[agent]) - abs(spot - self.points[agent]) if spots else 0
                skill_rewards += [gain, -gain]
        done = {poi for poi in self.open if self.is_served(poi)}
        self.open -= done
        total = sum(kind.count * kind.value for kind in settings.pois.values())
        return sum(settings.pois[self.kinds[poi]].value for poi in done) / total, skill_rewards


def random_world(rng):
    pick = lambda *options: options[rng.integers(len(options))]  # noqa: E731
    return RoverSettings(
        id="rover",
        size=(40, 30),
        radius=pick(9, 14),
        steps=12,
        reward="fraction",
        agents={
            "uav": {"count": pick(2, 3), "agent_range": pick(None, 5)},
            "unused": {"count": 0},
            "truck": {"count": pick(1, 2), "speed": 0.5, "poi_range": pick(None, 12)},
        },
        pois={
            "late": {"count": 1, "coupling": {"truck": 1}, "after": pick([], ["A"], ["A", "none"])},
            "A": {"count": pick(1, 2), "value": 3, "coupling": {"uav": 2, "truck": pick(0, 1)}},
            "none": {"count": 0, "coupling": {"uav": 9}},
        },
        sensor={
            "sectors": pick(3, 4, 4, 9),
            "model": pick("closest", "density"),
            "falloff": pick(1, 1, 2, 0.5),
        },
        hold=pick(1, 1, 3),
        visits=pick("at_once", "in_turn"),
        frame=pick("world", "body"),
    )


@pytest.mark.parametrize("seed", range(24))
def test_batches_follow_the_rules(seed):
    rng = np.random.default_rng(seed)
    settings, episodes = random_world(rng), 19
    rover = settings.build()
    rover.reset(np.arange(episodes, dtype=np.uint64), np.ones(episodes, bool))
    plain = [PlainRover(settings, points) for points in rover.survey()[0]]
    for time in range(1, settings.steps + 1):
        actions = rng.uniform(-1.3, 1.3, (*rover.rewards.shape, 2)).astype(np.float32)
        live = rover.live.tolist()
        rover.step(actions)
        for episode in live:
            model = plain[episode]
            reward, skill_rewards = model.step(actions[episode])
            seen = [model.observe(agent) for agent in model.agents]
            np.testing.assert_allclose(rover.observations[episode], seen, rtol=1e-5)
            np.testing.assert_allclose(rover.rewards[episode], reward)
            np.testing.assert_allclose(rover.skill_rewards[episode].flat, skill_rewards, atol=1e-6)
            assert (episode in rover.live) == (bool(model.open) and time < settings.steps)
        assert not np.delete(rover.rewards, live, axis=0).any()
    assert rover.metrics()["success"].tolist() == [not model.open for model in plain]
    np.testing.assert_allclose(rover.survey()[0], [model.points for model in plain])


@pytest.mark.parametrize(
    ("overrides", "low", "high"),
    [
        ("method.id=random", 0, 0.005),
        ("method.id=scripted", 1, 1),
        ("method.id=scripted domain.frame=body", 1, 1),
        ("method.id=scripted domain.pois.B.after=[] domain.pois.A.after=[B]", 1, 1),
        (
            "method.id=scripted domain.agents.truck={count:2,poi_range:3} "
            "domain.pois.B.coupling.truck=2",
            1,
            1,
        ),
    ],
)
def test_the_baselines_mark_the_floor_and_the_ceiling(overrides, low, high):
    overrides = [each.replace(":", ": ") for each in overrides.split()]
    run = mahrl.train("rover_2uav", ["budget.generations=1", *overrides], quiet=True)
    assert low <= run.summary["test"]["success"] <= high
