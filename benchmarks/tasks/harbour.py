"""Continuous, on a line, with two types. A crane lifts a crate onto a lorry, which delivers it.

An action is a speed and a lever. The crane's lever grips while it is above 0, and a crate that is
let go anywhere but over the lorry lies where it falls. The lorry's lever tips the crate off, at the
shed or wherever else it is.
"""

from gymnasium.spaces import Box
from staged import Staged

REACH, SPEED = 0.1, 0.08
GROUND, CRANE, LORRY = range(3)


class Harbour(Staged):
    def __init__(self, skills=True):
        super().__init__(["crane_0", "lorry_0"], 80, 7, Box(-1, 1, (2,)), skills)

    def begin(self, rng):
        *self.places, self.crate, self.shed = (rng.uniform(-1, 1) for _ in range(4))
        self.holder, self.levers = GROUND, [0.0, 0.0]

    def advance(self, actions):
        for i, action in enumerate(actions):
            speed, self.levers[i] = action.tolist()
            self.places[i] = min(max(self.places[i] + SPEED * speed, -1), 1)
        (crane, lorry), (grips, tips) = self.places, (lever > 0 for lever in self.levers)
        self.crate = (self.crate, crane, lorry)[self.holder]
        if self.holder == GROUND and grips and abs(crane - self.crate) < REACH:
            self.holder = CRANE
        elif self.holder == CRANE and not grips:
            self.holder = LORRY if abs(crane - lorry) < REACH else GROUND
        elif self.holder == LORRY and tips:
            self.holder = GROUND
            return abs(lorry - self.shed) < REACH
        return False

    def see(self, i):
        at = self.places[i]
        ways = [each - at for each in (self.places[1 - i], self.crate, self.shed)]
        return [at, *ways, self.holder == CRANE, self.holder == LORRY, self.levers[i]]

    def potentials(self, i):
        """Three skills go to a place and keep hold of the crate. The fourth works the lever."""
        at, lever = self.places[i], self.levers[i]
        aims = {"crate": self.crate, "partner": self.places[1 - i], "shed": self.shed}
        held = self.holder == (CRANE, LORRY)[i]
        going = {f"go_to_{name}": -abs(at - aim) / SPEED + 3 * held for name, aim in aims.items()}
        return going | {"let_go": -lever if i == 0 else lever}
