"""Rewards for agreeing with a teacher, in a form that cannot change which policy is best."""

import numpy as np

from mahrl.core.arrays import Doubles
from mahrl.jobs import Table
from mahrl.learners.imitation.settings import Shaping


class LookBack:
    """F(t) = P(t) - P(t - 1) / gamma (Wiewiora et al. 2003), where P is an action's potential.

    P is 0 at an episode's last step, so the discounted F of an episode add up to 0.
    """

    def __init__(self, settings: Shaping, gamma: float) -> None:
        self._settings, self._gamma = settings, gamma
        self.latest: Doubles = np.zeros((1, 1, 1))  # broadcasts to [learners, 1, streams]

    def __call__(self, streams: Table) -> Doubles:
        """For a segment's columns [learners, steps, streams]."""
        agreement, going_on = streams["agreement"], ~(streams["terminated"] | streams["truncated"])
        agreed = (agreement > 0) & (agreement >= self._settings.confidence)
        potentials: Doubles = np.where(
            agreed & going_on & streams["acted"], self._settings.potential, 0
        )
        first = np.broadcast_to(self.latest, potentials[:, :1].shape)
        before, self.latest = (
            np.concatenate([first, potentials[:, :-1]], axis=1),
            potentials[:, -1:],
        )
        return potentials - before / self._gamma
