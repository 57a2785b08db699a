"""A rover that fails on demand: while the file `faults` is not empty, each job uses up a letter."""

import os
import signal
import time
from pathlib import Path

import numpy as np
from filelock import FileLock

from mahrl.domains.rover.settings import RoverSettings
from mahrl.domains.rover.world import Rover


class FaultyRover(Rover):
    def prepare(self, recorded, most_steps=None):
        super().prepare(recorded)
        with FileLock("faults.lock"):
            script = Path("faults").read_text()
            Path("faults").write_text(script[1:])
        self.fault = script[:1]

    def step(self, actions):
        super().step(actions)
        if self.fault == "k":
            os.kill(os.getpid(), signal.SIGKILL)
        if self.fault == "r":
            raise ZeroDivisionError("the wheel came off")
        if self.fault == "h":
            Path("hanging").touch()
            time.sleep(600)
        if self.fault == "n":
            self.rewards[0, 1] = np.nan


class FaultySettings(RoverSettings):
    """A rover that fails on demand."""

    def build(self):
        return FaultyRover(self)
