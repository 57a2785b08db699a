"""The docking domain's rules. A pose is x, y and an angle, in the table's frame."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mahrl.core import noise
from mahrl.core.arrays import Doubles, Flags, Floats, Ints, Seeds
from mahrl.domains.base import Domain, as_snapshots, from_snapshots
from mahrl.domains.docking.settings import (
    OBSTACLE,
    OBSTACLE_RADIUS,
    TARGET_RADIUS,
    TOP_SPEEDS,
    DockingSettings,
)
from mahrl.errors import InputError
from mahrl.jobs import Table
from mahrl.system.compiled import kernel, subkernel

DT, SPIN = 0.2, 0.0698
STARTS = ((3, 1, 0), (1.85, 1.2, 0))  # the chaser's, then the target's
START_SPREADS = ((0.3, 0.3, math.pi / 2), (0.15, 0.15, math.pi / 12))
POSE_NOISE = (0.02, 0.02, math.pi / 100)
FAR_HOLD, NEAR_HOLD = 1.0, 0.5  # the goal's distance from the target in each half
COLLISION_COST = 15.0
PROGRESS_WEIGHTS, SETBACK_FACTOR = (125.0, 125.0, 25.0), 1.5
VELOCITY_WEIGHTS, VELOCITY_SOFTENING = (0.5, 0.5, 0.0), 0.01
GAINS, INERTIAS = (2.0, 2.0, 0.1), (10.0, 10.0, 0.15)
DOCKED_DISTANCE, DOCKED_ANGLE = 0.05, math.radians(5)

# The rows of an episode's `bodies` [4, 3]. ERROR is the goal's pose less the chaser's.
CHASER, TARGET, VELOCITY, ERROR = range(4)
START, NOISE = range(2)  # purposes of random numbers


class Docking(Domain):
    def __init__(self, settings: DockingSettings) -> None:
        super().__init__(settings.spec())
        self.settings = settings

    def prepare(self, recorded: Flags, most_steps: int | None = None) -> None:
        super().prepare(recorded)
        self.bodies, self._collided = np.zeros((len(recorded), 4, 3)), np.zeros(len(recorded), bool)
        self._jitter = np.zeros((len(recorded), 3), np.float32)

    def start(self, episodes: Ints, seeds: Seeds, options: dict[str, Any] | None = None) -> None:
        super().start(episodes, seeds)
        poses = STARTS + noise.normal(seeds, START, self.times[episodes], (2, 3)) * START_SPREADS
        for row, name in ((CHASER, "chaser"), (TARGET, "target")):
            if options and name in options:
                poses[:, row] = options[name]
        self.bodies[episodes], self._collided[episodes] = 0, False
        self.bodies[episodes, :VELOCITY] = poses
        _first_look(self.bodies, episodes, self.observations)

    def step(self, actions: Floats) -> None:
        settings, live = self.settings, self.live
        if settings.pose_noise and settings.motion == "kinematics":
            self._jitter = noise.normal(self.seeds, NOISE, self.times, (3,))
        rules = (
            settings.steps,
            SPIN * settings.spin,
            settings.obstacle,
            settings.motion == "dynamics",
        )
        state = self.bodies, self.times, self._collided
        ended = _step(actions, live, rules, self._jitter, *state, self.observations, self.rewards)
        if ended < 0:
            raise InputError("docking: chaser_0 took a non-finite action")
        if ended:
            self.truncated[:, 0] = self.times == settings.steps
            self.live = live[self.times[live] < settings.steps]

    def metrics(self) -> Table:
        error = self.bodies[:, ERROR]
        distance, angle = np.hypot(error[:, 0], error[:, 1]), abs(error[:, 2])
        success = (distance <= DOCKED_DISTANCE) & (angle <= DOCKED_ANGLE) & ~self._collided
        return {
            "success": success,
            "distance": distance,
            "angle": angle,
            "collided": self._collided,
        }

    def state(self) -> Floats:
        """The chaser's pose, the target's pose and the chaser's velocity."""
        return self.bodies[:, :ERROR].reshape(len(self.bodies), -1).astype(np.float32)

    def snapshots(self, episodes: Ints) -> list[bytes]:
        return as_snapshots([self.bodies, self._collided], episodes)

    def restore(self, episodes: Ints, snapshots: Sequence[bytes]) -> None:
        from_snapshots(snapshots, [self.bodies, self._collided], episodes)

    def script(self) -> Floats:
        """A proportional controller of gain 1."""
        return (self.bodies[:, None, ERROR] / TOP_SPEEDS).clip(-1, 1).astype(np.float32)


@subkernel
def _look(body: Doubles, hold: float, observation: Floats) -> None:
    """The goal lies `hold` metres along the target's heading, and faces it."""
    chaser, target, error = body[CHASER], body[TARGET], body[ERROR]
    error[0] = target[0] + hold * math.cos(target[2]) - chaser[0]
    error[1] = target[1] + hold * math.sin(target[2]) - chaser[1]
    error[2] = (target[2] - chaser[2]) % math.tau - math.pi
    for i in range(len(observation)):
        observation[i] = error[i] if i < 3 else OBSTACLE[i - 3] - chaser[i - 3]


@kernel
def _first_look(bodies: Doubles, episodes: Ints, observations: Floats) -> None:
    for episode in episodes:
        _look(bodies[episode], FAR_HOLD, observations[episode, 0])


@kernel
def _step(
    actions: Floats,
    live: Ints,
    rules: tuple[int, float, bool, bool],
    jitter: Floats,
    bodies: Doubles,
    times: Ints,
    collided: Flags,
    observations: Floats,
    rewards: Doubles,
) -> int:
    """Returns how many episodes ended, or -1 for a non-finite action, which changes nothing."""
    (steps, spin, obstacle, dynamics), ended = rules, 0
    for episode in live:
        if not np.isfinite(actions[episode].sum()):
            return -1
    rewards[:] = 0
    command, before = np.empty(3), np.empty(3)
    for episode in live:
        body, time = bodies[episode], times[episode]
        chaser, target, velocity, error = body[CHASER], body[TARGET], body[VELOCITY], body[ERROR]
        for i in range(3):
            command[i] = min(max(actions[episode, 0, i], -1.0), 1.0) * TOP_SPEEDS[i]
            if dynamics:  # the effort is held through the step
                gained = GAINS[i] * (command[i] - velocity[i]) / INERTIAS[i] * DT
                chaser[i] += (velocity[i] + gained / 2) * DT
                velocity[i] += gained
            else:
                chaser[i] += command[i] * DT + jitter[episode, i] * POSE_NOISE[i]
                velocity[i] = command[i]
            before[i] = abs(error[i])
        target[2] += spin * DT
        hold = FAR_HOLD if time < steps // 2 else NEAR_HOLD
        _look(body, hold, observations[episode, 0])

        goal_velocity = (
            -hold * spin * math.sin(target[2]),
            hold * spin * math.cos(target[2]),
            spin,
        )
        reward = 0.0
        for i in range(3):
            if time != 0 and time != steps // 2:
                progress = PROGRESS_WEIGHTS[i] * (before[i] - abs(error[i]))
                reward += progress * (SETBACK_FACTOR if progress < 0 else 1.0)
            mismatch = abs(command[i] - goal_velocity[i])
            reward -= VELOCITY_WEIGHTS[i] * mismatch / (error[i] ** 2 + VELOCITY_SOFTENING)
        hits = int(math.hypot(chaser[0] - target[0], chaser[1] - target[1]) <= TARGET_RADIUS)
        if obstacle:
            hits += math.hypot(chaser[0] - OBSTACLE[0], chaser[1] - OBSTACLE[1]) <= OBSTACLE_RADIUS
        collided[episode] |= hits > 0
        rewards[episode, 0] = DT * (reward - COLLISION_COST * hits)
        times[episode] += 1
        ended += times[episode] == steps
    return ended
