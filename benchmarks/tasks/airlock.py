"""Discrete, with roles. One agent holds a plate so that the other can pass a door and fetch a key.

The key unlocks the door for good. Then both must stand at the exit, which is on the plate's side.
"""

from gymnasium.spaces import Discrete
from staged import MOVES, Staged, steps_between

WIDTH, HEIGHT, WALL = 9, 7, 5


class Airlock(Staged):
    def __init__(self, skills=True):
        super().__init__(["diver_0", "diver_1"], 50, 14, Discrete(5), skills)

    def begin(self, rng):
        near = [(x, y) for x in range(WALL) for y in range(HEIGHT)]
        self.plate, self.exit, *self.places = rng.sample(near, 4)
        self.door = WALL, rng.randrange(HEIGHT)
        self.key, self.unlocked = (rng.randrange(WALL + 1, WIDTH), rng.randrange(HEIGHT)), False

    def advance(self, actions):
        is_open = self.unlocked or self.plate in self.places
        for i, action in enumerate(actions):
            (x, y), (dx, dy) = self.places[i], MOVES[action]
            x, y = x + dx, y + dy
            is_free = x != WALL or (is_open and (x, y) == self.door)
            if 0 <= x < WIDTH and 0 <= y < HEIGHT and is_free:
                self.places[i] = x, y
        solved = self.unlocked and self.places[0] == self.places[1] == self.exit
        self.unlocked = self.unlocked or self.key in self.places
        return solved

    def see(self, i):
        x, y = self.places[i]
        things = self.places[1 - i], self.plate, self.door, self.key, self.exit
        ways = [way for at in things for way in ((at[0] - x) / WIDTH, (at[1] - y) / HEIGHT)]
        return [x / WIDTH, y / HEIGHT, *ways, self.plate in self.places, self.unlocked]

    def way(self, one, other):
        if (one[0] < WALL) == (other[0] < WALL):
            return steps_between(one, other)
        return steps_between(one, self.door) + steps_between(self.door, other)

    def potentials(self, i):
        aims = {"plate": self.plate, "door": self.door, "key": self.key, "exit": self.exit}
        return {f"go_to_{name}": -self.way(self.places[i], at) for name, at in aims.items()}
