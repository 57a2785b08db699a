"""Any action as discrete choices: each continuous value takes one of a few evenly spaced levels."""

import numpy as np

from mahrl.core.arrays import Flags, Floats, Ints
from mahrl.core.spec import Spec


class Bins:
    """A row of scores holds each value's `count` bins, then the domain's own options."""

    def __init__(self, spec: Spec, count: int) -> None:
        self._spec, self.count, self.first_option = spec, count, spec.continuous * count
        self.levels: Floats = np.linspace(-1, 1, count, dtype=np.float32)
        of_values = count * np.arange(1, spec.continuous + 1)
        self.ends: Ints = np.concatenate([of_values, self.first_option + spec.choice_ends])
        self.starts: Ints = np.concatenate([[0], self.ends[:-1]])
        self.size = int(self.ends[-1])
        # [agents, bins] A value that an agent lacks is always 0.
        own = spec.own_values[..., None] | (np.arange(count) == count // 2)
        self.own: Flags = own.reshape(len(spec.agents), -1)

    def places(self, actions: Floats) -> Ints:
        """Where `actions` [..., action_size] lie among the scores."""
        split = self._spec.continuous
        nearest = (actions[..., :split].clip(-1, 1) + 1) * (self.count - 1) / 2 + 0.5
        taken: Ints = np.concatenate([nearest, actions[..., split:]], axis=-1).astype(int)
        return taken + self.starts
