"""Which colour each step of each agent gets: its option's, or if it has none, its own."""

from typing import NamedTuple

import numpy as np

from mahrl.core.arrays import Ints
from mahrl.core.sketch import COLOURS, NO_COLOUR
from mahrl.core.spec import Spec
from mahrl.jobs import Table


class Strokes(NamedTuple):
    labels: list[str]
    colours: list[str]
    numbers: Ints  # [steps, agents] into both

    @classmethod
    def of(cls, spec: Spec, steps: Table, names: list[str]) -> Strokes:
        """`names` are the options'. An option keeps its colour from picture to picture."""
        options = steps.get("option", np.full(steps["acted"].shape, -1))
        if not (options >= 0).any():
            names, options = list(spec.agents), np.arange(len(spec.agents)) + 0 * options
        used, numbers = np.unique(np.where(steps["acted"], options, -1), return_inverse=True)
        return cls(
            [names[i] if i >= 0 else "none" for i in used],
            [COLOURS[i % len(COLOURS)] if i >= 0 else NO_COLOUR for i in used],
            numbers.reshape(options.shape),
        )
