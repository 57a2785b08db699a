"""`mahrl eval --trace`: every agent's every step, as a table."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mahrl.core.spec import Spec
from mahrl.domains.base import DomainSettings
from mahrl.jobs import Table


def trace_rows(
    world: DomainSettings, spec: Spec, steps: Table, options: list[str]
) -> Iterator[list[Any]]:
    """The header, then a row for each agent that acted in each frame."""
    places = [world.places(steps[name]) for name in ("states", "next_states") if name in steps]
    names = [*options, None]
    actions = [f"action_{i}" for i in range(spec.action_size)]
    yield [
        "episode",
        "step",
        "agent",
        *["x", "y", "next_x", "next_y"][: 2 * len(places)],
        "skill",
        *actions,
        "reward",
    ]
    for frame, agent in np.argwhere(steps["acted"]).tolist():
        row = steps["actions"][frame, agent]
        action = np.ravel(spec.action_spaces[agent].action(row, row[spec.continuous :])).tolist()
        yield [
            *(steps["episode"].item(frame), steps["next_times"].item(frame), spec.agents[agent]),
            *(value for each in places for value in each[frame, agent].tolist()),
            names[steps["option"][frame, agent]],
            *action,
            *[None] * (len(actions) - len(action)),
            steps["rewards"].item(frame, agent),
        ]
