"""An episode of a planar world, as the shapes that pictures are drawn from."""

from typing import NamedTuple

from mahrl.core.arrays import Floats


class Site(NamedTuple):
    """A fixed place, such as a POI."""

    kind: str
    x: float
    y: float
    radius: float
    done_at: int | None = None  # the step in which it was completed


class Sketch(NamedTuple):
    extent: tuple[float, float]
    paths: Floats  # [steps + 1, agents, 2]
    sites: list[Site]


# Okabe and Ito's colours, which colour-blind readers can tell apart, then Tol's muted ones.
COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#332288"),
    *("#999933", "#882255", "#CC6677", "#44AA99", "#AA4499", "#117733", "#DDCC77"),
)
NO_COLOUR = "#999999"
