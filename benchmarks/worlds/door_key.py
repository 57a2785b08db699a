"""MiniGrid's DoorKey, showing only its picture."""

import gymnasium
from minigrid.wrappers import ImgObsWrapper


def door_key() -> gymnasium.Env:
    return ImgObsWrapper(gymnasium.make("MiniGrid-DoorKey-5x5-v0"))
