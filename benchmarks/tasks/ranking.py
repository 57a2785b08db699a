"""A baseline selector that learns nothing: the first available skill that is no `go_away_from`."""

import numpy as np

from mahrl.methods.selectors import Selector


class Ranking(Selector):
    """Prefers the options in their own order."""

    def scores(self, view):
        last = np.char.startswith(view.options, "go_away_from")
        return -np.arange(len(last)) - len(last) * last
