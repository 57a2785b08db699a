"""Discrete, with things to carry and absolute places. Two cooks make a soup and serve it.

The pot needs two onions, and then three steps to boil. A cook with a bowl can then fill it, and
take it to the hatch. The last action uses the station that a cook stands on; a cook holds one
thing, and takes a new one in place of an onion or an empty bowl.
"""

from gymnasium.spaces import Discrete
from staged import MOVES, Staged, steps_between

SIDE, USE, BOILING = 6, 5, 3
STATIONS = ("onions", "bowls", "pot", "hatch")
NOTHING, ONION, BOWL, SOUP = range(4)


class Kitchen(Staged):
    def __init__(self, skills=True):
        super().__init__(["cook_0", "cook_1"], 60, 20, Discrete(6), skills)

    def begin(self, rng):
        cells = rng.sample([(x, y) for x in range(SIDE) for y in range(SIDE)], 6)
        self.places, self.stations = cells[:2], dict(zip(cells[2:], STATIONS, strict=True))
        self.held, self.onions, self.boiled = [NOTHING] * 2, 0, 0
        self.uses = [dict.fromkeys(STATIONS, 0) for _ in self.places]

    def advance(self, actions):
        self.boiled += self.onions == 2 and self.boiled < BOILING
        for i, action in enumerate(actions):
            moved = zip(self.places[i], MOVES[action], strict=True)
            self.places[i] = at = tuple(min(max(x + dx, 0), SIDE - 1) for x, dx in moved)
            if action == USE and at in self.stations:
                had, self.held[i] = self.held[i], self.used(self.stations[at], self.held[i])
                self.uses[i][self.stations[at]] += had != self.held[i]
        return any(each["hatch"] for each in self.uses)

    def used(self, station, held):
        """What the cook holds afterwards."""
        if held == SOUP:
            return NOTHING if station == "hatch" else SOUP
        if station == "pot" and held == ONION and self.onions < 2:
            self.onions += 1
            return NOTHING
        if station == "pot" and held == BOWL and self.boiled == BOILING:
            self.onions = self.boiled = 0
            return SOUP
        return {"onions": ONION, "bowls": BOWL}.get(station, held)

    def see(self, i):
        places = [x for at in (self.places[i], self.places[1 - i], *self.stations) for x in at]
        hands = [self.held[j] == each for j in (i, 1 - i) for each in (ONION, BOWL, SOUP)]
        return [*places, *hands, self.onions, self.boiled == BOILING]

    def potentials(self, i):
        return {
            f"use_{name}": 2 * self.uses[i][name] - steps_between(self.places[i], at)
            for at, name in self.stations.items()
        }
