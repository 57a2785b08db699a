"""A selector with memory: its network also sees a fading trace of what the agent has observed."""

import numpy as np

from mahrl.methods.selectors import Evolved
from mahrl.schema import Share, key


class Remembering(Evolved):
    """Evolved selectors that can tell a POI just reached from one long waited at."""

    decay: Share = key(0.8, "How much of the trace is left after each choice.")

    def memory_size(self, inputs, options):
        return inputs

    def network_inputs(self, inputs, options):
        return 2 * inputs

    def scores(self, view):
        view.memory[:] = self.decay * view.memory + (1 - self.decay) * view.inputs
        return view.network(np.concatenate([view.inputs, view.memory], axis=2))
