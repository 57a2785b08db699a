"""Continuous, with inertia. Three tugs each take on fuel, hook a barge together, and tow it home.

A hooked barge drifts towards the middle of the tugs. One of two harbours is lit; only it counts.
"""

from gymnasium.spaces import Box
from staged import Staged

REACH, THRUST, DRAG, TOW = 0.25, 0.06, 0.6, 0.4


class Tugs(Staged):
    def __init__(self, skills=True):
        super().__init__([f"tug_{i}" for i in range(3)], 70, 18, Box(-1, 1, (2,)), skills)

    def begin(self, rng):
        points = [complex(rng.uniform(-1, 1), rng.uniform(-1, 1)) for _ in range(7)]
        self.places, self.harbours, (self.depot, self.barge) = points[:3], points[3:5], points[5:]
        self.speeds, self.fuelled, self.hooked = [0j] * 3, [False] * 3, False
        self.lit = rng.randrange(2)

    def advance(self, actions):
        for i, action in enumerate(actions):
            self.speeds[i] = DRAG * self.speeds[i] + THRUST * complex(*action.tolist())
            at = self.places[i] + self.speeds[i]
            self.places[i] = at = complex(min(max(at.real, -1), 1), min(max(at.imag, -1), 1))
            self.fuelled[i] = self.fuelled[i] or abs(at - self.depot) < REACH
        if not self.hooked:
            gathered = all(abs(at - self.barge) < REACH for at in self.places)
            self.hooked = gathered and all(self.fuelled)
            return False
        self.barge += TOW * (sum(self.places) / 3 - self.barge)
        return abs(self.barge - self.harbours[self.lit]) < REACH

    def see(self, i):
        at, others = self.places[i], self.places[:i] + self.places[i + 1 :]
        ways = [each - at for each in (self.depot, self.barge, *self.harbours, *others)]
        values = [part for way in (self.speeds[i], *ways) for part in (way.real, way.imag)]
        return [*values, self.fuelled[i], sum(self.fuelled) / 3, self.hooked, self.lit]

    def potentials(self, i):
        aims = zip(
            ("depot", "barge", "harbour_0", "harbour_1"),
            (self.depot, self.barge, *self.harbours),
            strict=True,
        )
        return {f"go_to_{name}": -abs(at - self.places[i]) for name, at in aims}
