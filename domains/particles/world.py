"""Discs that push each other about a plane, by the rules of the package `mpe2`.

Bodies are the agents, then the landmarks. `places` is [episodes, bodies, 2], and `speeds` is
[episodes, agents, 2].
"""

import math
from typing import Any

import numpy as np

from mahrl.core import noise
from mahrl.core.arrays import Array, Doubles, Flags, Floats, Ints, Seeds
from mahrl.core.sketch import COLOURS, NO_COLOUR
from mahrl.domains.compiled import CompiledWorld
from mahrl.domains.particles.settings import WORDS, ParticlesSettings
from mahrl.system.compiled import kernel, subkernel

STEP_SECONDS, DAMPING, STIFFNESS, SOFTNESS = 0.1, 0.25, 100.0, 1e-3
OUT_OF_TOUCH = 40 * SOFTNESS  # beyond this gap, a contact's force is below float64's precision
RADIUS, IS_SOLID, PUSH, TOP_SPEED = range(4)  # a body's row
CATCH = 10.0
BRIGHT, DIM = 0.65, 0.15  # the goal's colour, as the speaker sees it
SPEAKER, LISTENER = range(2)
STARTING = 0  # the purpose of its random numbers
HALF_VIEW = 1.5  # of a picture


class Particles(CompiledWorld):
    def __init__(self, settings: ParticlesSettings) -> None:
        super().__init__(settings.spec())
        self.settings, (agents, landmarks) = settings, settings.bodies()
        self._bodies = np.array([each[1:] for each in agents + landmarks], float)
        reach = [1.0] * len(agents) + [0.9 if settings.task == "tag" else 1.0] * len(landmarks)
        self._reach = np.array(reach)[:, None]
        widths = np.array([space.width for space in self.spec.observation_spaces])
        self._shown = np.arange(self.spec.observation_size) < widths[:, None]

    def prepare(self, recorded: Flags, most_steps: int | None = None) -> None:
        super().prepare(recorded)
        self.places = self.held((len(self._bodies), 2), float)
        self.speeds = self.held((len(self.spec.agents), 2), float)
        self.goals = self.held((), np.int64)
        self._strengths = np.zeros((*self.rewards.shape, 5))  # of each agent's options

    def start(self, episodes: Ints, seeds: Seeds, options: dict[str, Any] | None = None) -> None:
        super().start(episodes, seeds)
        draws = noise.uniform(seeds, STARTING, self.times[episodes], 2 * len(self._bodies) + 1)
        self.places[episodes] = (2 * draws[:, 1:].reshape(len(draws), -1, 2) - 1) * self._reach
        self.goals[episodes] = WORDS * draws[:, 0]
        self.speeds[episodes] = self._strengths[episodes] = 0
        self.observe(episodes)

    def advance(self, actions: Floats) -> None:
        live, settings, world = self.live, self.settings, (self._bodies, self.places)
        _decode(live, actions, settings.continuous_actions, self._strengths)
        _move(live, self._strengths, *world, self.speeds)
        if settings.task == "spread":
            _pay_spread(live, settings.local_ratio, *world, self.rewards)
        elif settings.task == "tag":
            _pay_tag(live, settings.adversaries, *world, self.rewards)
        else:
            _pay_listener(live, self.goals, self.places, self.rewards)
        self.observe(live)

    def observe(self, episodes: Ints) -> None:
        settings, world = self.settings, (self.places, self.speeds)
        if settings.task == "speaker_listener":
            _observe_goal(episodes, self.goals, self._strengths, *world, self.observations)
        else:
            first_prey = settings.adversaries if settings.task == "tag" else len(self.spec.agents)
            _observe_bodies(episodes, first_prey, *world, self.observations)

    def state(self) -> Floats:
        """All the observations, end to end."""
        return self.observations[:, self._shown]

    def picture(self, episode: int) -> Array:
        from mahrl.domains.canvas import Canvas

        canvas, kinds = Canvas(2 * HALF_VIEW, 2 * HALF_VIEW), self.spec.kinds
        colours = [COLOURS[kind != kinds[-1]] for kind in kinds]
        colours += [NO_COLOUR] * (len(self._bodies) - len(kinds))
        if self.settings.task == "speaker_listener":
            colours[len(kinds) + self.goals[episode]] = COLOURS[2]
        for (x, y), body, colour in zip(self.places[episode], self._bodies, colours, strict=True):
            canvas.disc(HALF_VIEW + x, HALF_VIEW - y, body[RADIUS], colour)
        return canvas.pixels()


@kernel
def _decode(live: Ints, actions: Floats, continuous: bool, strengths: Doubles) -> None:
    for e in live:
        for i in range(actions.shape[1]):
            for option in range(strengths.shape[2]):
                if continuous:
                    strengths[e, i, option] = (min(max(actions[e, i, option], -1), 1) + 1.0) / 2
                else:
                    strengths[e, i, option] = actions[e, i, 0] == option


@subkernel
def _squared_distance(places: Doubles, e: int, i: int, j: int) -> float:
    x, y = places[e, i, 0] - places[e, j, 0], places[e, i, 1] - places[e, j, 1]
    return x * x + y * y  # type: ignore[no-any-return]


@subkernel
def _touch(bodies: Doubles, places: Doubles, e: int, i: int, j: int) -> bool:
    reach = bodies[i, RADIUS] + bodies[j, RADIUS]
    return _squared_distance(places, e, i, j) < reach * reach  # type: ignore[no-any-return]


@kernel
def _move(
    live: Ints, strengths: Doubles, bodies: Doubles, places: Doubles, speeds: Doubles
) -> None:
    """Options are nothing, left, right, down and up. A body moves at the speed that it had."""
    count = speeds.shape[1]
    forces = np.zeros((len(bodies), 2))
    for e in live:
        for i in range(count):
            forces[i, 0] = (strengths[e, i, 2] - strengths[e, i, 1]) * bodies[i, PUSH]
            forces[i, 1] = (strengths[e, i, 4] - strengths[e, i, 3]) * bodies[i, PUSH]
        for i in range(count):
            for j in range(i + 1, len(bodies)):
                reach = bodies[i, RADIUS] + bodies[j, RADIUS]
                squared = _squared_distance(places, e, i, j)
                if (
                    bodies[i, IS_SOLID] * bodies[j, IS_SOLID]
                    and squared < (reach + OUT_OF_TOUCH) ** 2
                ):
                    distance = math.sqrt(squared)
                    depth = SOFTNESS * np.logaddexp(0, (reach - distance) / SOFTNESS)
                    for axis in range(2):
                        force = STIFFNESS * (places[e, i, axis] - places[e, j, axis]) / distance
                        forces[i, axis] += force * depth
                        forces[j, axis] -= force * depth
        for i in range(count):
            for axis in range(2):
                places[e, i, axis] += speeds[e, i, axis] * STEP_SECONDS
                speeds[e, i, axis] *= 1 - DAMPING
                speeds[e, i, axis] += forces[i, axis] * STEP_SECONDS
            squared = speeds[e, i, 0] ** 2 + speeds[e, i, 1] ** 2
            if squared > bodies[i, TOP_SPEED] ** 2:
                for axis in range(2):
                    speeds[e, i, axis] *= bodies[i, TOP_SPEED] / math.sqrt(squared)


@kernel
def _pay_spread(
    live: Ints, local_ratio: float, bodies: Doubles, places: Doubles, rewards: Doubles
) -> None:
    """All lose each landmark's distance from its nearest agent, and each 1 for a collision."""
    count = rewards.shape[1]
    for e in live:
        gaps = 0.0
        for landmark in range(count, len(bodies)):
            nearest = np.inf
            for i in range(count):
                nearest = min(nearest, _squared_distance(places, e, i, landmark))
            gaps += math.sqrt(nearest)
        for i in range(count):
            collisions = 0
            for j in range(count):
                collisions += (i != j) & _touch(bodies, places, e, i, j)
            rewards[e, i] = -gaps * (1 - local_ratio) - collisions * local_ratio


@kernel
def _pay_tag(
    live: Ints, predators: int, bodies: Doubles, places: Doubles, rewards: Doubles
) -> None:
    """All predators gain from any touch. The prey pays for its own, and for leaving the field."""
    for e in live:
        for prey in range(predators, rewards.shape[1]):
            touches = 0
            for i in range(predators):
                touches += _touch(bodies, places, e, i, prey)
            for i in range(predators):
                rewards[e, i] += CATCH * touches
            rewards[e, prey] -= CATCH * touches
            for axis in range(2):
                out = abs(places[e, prey, axis])
                if out >= 0.9:
                    rewards[e, prey] -= (
                        (out - 0.9) * 10 if out < 1 else min(np.exp(2 * out - 2), 10)
                    )


@kernel
def _pay_listener(live: Ints, goals: Ints, places: Doubles, rewards: Doubles) -> None:
    for e in live:
        rewards[e] = -_squared_distance(places, e, LISTENER, LISTENER + 1 + goals[e])


@kernel
def _observe_bodies(
    episodes: Ints, first_prey: int, places: Doubles, speeds: Doubles, seen: Floats
) -> None:
    """Its speed and place; the landmarks and the others, from where it is; other prey's speeds.

    In `spread` the last values are the others' words, which are always 0.
    """
    count, bodies, u = speeds.shape[1], places.shape[1], np.uint64
    for e in episodes:
        for i in range(count):
            x, y, at = places[e, i, 0], places[e, i, 1], 4
            seen[e, i, 0], seen[e, i, 1] = speeds[e, i, 0], speeds[e, i, 1]
            seen[e, i, 2], seen[e, i, 3] = x, y
            for turn in range(count, bodies + count):
                j = turn if turn < bodies else turn - bodies
                if j != i:
                    seen[e, i, u(at)] = places[e, u(j), 0] - x
                    seen[e, i, u(at + 1)] = places[e, u(j), 1] - y
                    at += 2
            for j in range(first_prey, count):
                if j != i:
                    seen[e, i, u(at)], seen[e, i, u(at + 1)] = speeds[e, j, 0], speeds[e, j, 1]
                    at += 2


@kernel
def _observe_goal(
    episodes: Ints, goals: Ints, strengths: Doubles, places: Doubles, speeds: Doubles, seen: Floats
) -> None:
    """The speaker sees the goal's colour. The listener sees its speed, landmarks and the word."""
    for e in episodes:
        for axis in range(2):
            seen[e, LISTENER, axis] = speeds[e, LISTENER, axis]
            for i in range(WORDS):
                landmark = places[e, LISTENER + 1 + i, axis]
                seen[e, LISTENER, 2 + 2 * i + axis] = landmark - places[e, LISTENER, axis]
        for i in range(WORDS):
            seen[e, SPEAKER, i] = BRIGHT if i == goals[e] else DIM
            seen[e, LISTENER, 2 + 2 * WORDS + i] = strengths[e, SPEAKER, i]
