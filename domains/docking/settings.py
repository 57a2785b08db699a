"""The docking domain's keys."""

import math
from typing import Literal

from mahrl.core.arrays import Floats
from mahrl.core.sketch import Site
from mahrl.core.spaces import Space
from mahrl.core.spec import Spec
from mahrl.domains.base import BuiltInSettings
from mahrl.schema import Count, key

TOP_SPEEDS = (0.1, 0.1, math.radians(10))  # m/s along x and y; rad/s
TABLE, OBSTACLE, OBSTACLE_RADIUS, TARGET_RADIUS = (3.7, 2.4), (1.2, 1.2), 0.2, 0.3


class DockingSettings(BuiltInSettings):
    """A planar chaser docks with a spinning target, after Hovell and Ulrich (2020)."""

    WORLD = "mahrl.domains.docking.world:Docking"
    SKETCHES = True

    steps: Count = key(900, "Steps of 0.2 s. The goal moves closer after half of them.")
    spin: bool = key(True, "Whether the target spins, at 0.0698 rad/s.")
    obstacle: bool = key(False, "Whether an obstacle stands at (1.2, 1.2).")
    motion: Literal["kinematics", "dynamics"] = key(
        "kinematics", "Commands are obeyed at once, or tracked by a controller on a mass."
    )
    pose_noise: bool = key(False, "Add noise to the pose at each step of kinematics.")

    def spec(self) -> Spec:
        low = tuple(-speed for speed in TOP_SPEEDS)
        return Spec(
            agents=("chaser_0",),
            kinds=("chaser",),
            observation_spaces=(Space("Box", (5 if self.obstacle else 3,)),),
            action_spaces=(Space("Box", (3,), low=low, high=TOP_SPEEDS),),
            steps=self.steps,
            has_script=True,
            is_scaled=True,
            state_size=9,
        )

    def places(self, states: Floats) -> Floats:
        return states[:, None, :2]

    def sites(self, states: Floats) -> tuple[tuple[float, float], list[Site]]:
        target = Site("target", states.item(0, 3), states.item(0, 4), TARGET_RADIUS)
        return TABLE, [target, *[Site("obstacle", *OBSTACLE, OBSTACLE_RADIUS)] * self.obstacle]
