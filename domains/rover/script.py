"""The rover's scripted team: a yardstick that knows the map and the POI order."""

import numpy as np

from mahrl.core.arrays import Array, Flags, Floats, Ints
from mahrl.core.spec import Spec
from mahrl.domains.rover.settings import RoverSettings


def script(
    settings: RoverSettings,
    spec: Spec,
    things: Array,
    points: Array,
    headings: Array,
    complete: Flags,
    waiting: Ints,
) -> Floats:
    """[episodes, agents, 2] Actions that send the team to one POI after another.

    The scouts are the agents that sense POIs furthest. They head for the POI of the earliest
    open type nearest their centroid. Others go there once it is in range, and until then follow
    the nearest scout.
    """
    count, episodes = len(spec.agents), np.arange(len(points))[:, None]
    agents, pois = points[:, :count], points[:, count:]
    sight = np.sqrt(things["poi_range2"][:count])
    is_scout = sight == sight.max()
    scouts = agents[:, is_scout]

    order = settings.poi_order()
    turn = np.array([order.index(spec.channels[channel]) for channel in things["channel"][count:]])
    turn = np.where(complete, np.inf, waiting if settings.order == "drawn" else turn)
    distance = abs(pois - scouts.mean(axis=1, keepdims=True))
    distance[turn > turn.min(axis=1, keepdims=True)] = np.inf
    goal = pois[episodes, distance.argmin(axis=1, keepdims=True)]
    guides = scouts[episodes, abs(agents[:, :, None] - scouts[:, None]).argmin(axis=2)]

    way = np.where(is_scout | (abs(goal - agents) <= sight), goal, guides) - agents
    way /= headings[:, :count]
    # Straight there, as fast as the longer axis allows.
    stride = np.maximum(np.maximum(abs(way.real), abs(way.imag)), things["speed"][:count])
    way /= np.where(stride > 0, stride, 1)
    return np.stack([way.real, way.imag], axis=2).astype(np.float32)
