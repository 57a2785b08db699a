"""A sketch as a figure: paths coloured by skill, sites by type and status, and a legend."""

from collections.abc import Iterator
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Patch

from mahrl.core.arrays import Array
from mahrl.core.sketch import Sketch
from mahrl.core.spec import Spec
from mahrl.rendering.strokes import Strokes

SITE_MARKERS, AGENT_MARKERS = "sDpPXh8", "^v<>d"
MOST_IN_LEGEND = MOST_NAMED_SITES = 24
OPEN, DONE = "white", "0.35"

Legend = list[tuple[Artist, str]]


class Plot:
    """Make and use it under `styled`."""

    def __init__(self, spec: Spec, sketch: Sketch, strokes: Strokes) -> None:
        self._sketch, (width, height) = sketch, sketch.extent
        self.figure = Figure((6.2, 0.7 + 3.9 * min(height / width, 1.4)), layout="constrained")
        self._axes = axes = self.figure.subplots()
        axes.set(xlim=(0, width), ylim=(0, height), aspect="equal", xlabel="x", ylabel="y")
        axes.locator_params(nbins=5)
        axes.spines[:].set_visible(True)
        legend = [*self._add_paths(strokes), *self._add_sites(), *self._add_agents(spec)]
        self.figure.legend(*zip(*legend, strict=True), loc="outside right center", frameon=False)
        self.show(len(self._segments))

    def _add_paths(self, strokes: Strokes) -> Legend:
        self._segments = np.stack([self._sketch.paths[:-1], self._sketch.paths[1:]], axis=2)
        colours = np.array(strokes.colours)[strokes.numbers].ravel()
        self._lines = LineCollection([], colors=colours.tolist(), linewidths=1.5, capstyle="round")
        self._axes.add_collection(self._lines)
        handles = [Line2D([], [], color=colour) for colour in strokes.colours[:MOST_IN_LEGEND]]
        return list(zip(handles, strokes.labels, strict=False))

    def _add_sites(self) -> Legend:
        sites = self._sketch.sites
        markers = dict(zip(dict.fromkeys(s.kind for s in sites), cycle(SITE_MARKERS)))
        self._sites = [self._mark(markers[s.kind], OPEN, 9, s.x, s.y) for s in sites]
        for kind, x, y, radius, _ in sites:
            self._axes.add_patch(Circle((x, y), radius, color="black", alpha=0.06, lw=0))
            if len(sites) <= MOST_NAMED_SITES:
                self._axes.annotate(kind, (x, y), (6, 6), textcoords="offset points")
        legend: Legend = [(self._mark(marker, OPEN, 7), kind) for kind, marker in markers.items()]
        if any(site.done_at is not None for site in sites):
            legend.append((Patch(color=DONE), "complete"))
        return legend

    def _add_agents(self, spec: Spec) -> Legend:
        legend: Legend = [(self._mark("o", OPEN, 3.5, *self._sketch.paths[0].T), "start")]
        self._agents = []
        for kind, marker in zip(dict.fromkeys(spec.kinds), cycle(AGENT_MARKERS)):
            self._agents.append((self._mark(marker, "black", 5), np.array(spec.kinds) == kind))
            legend.append((self._agents[-1][0], kind))
        return legend

    def _mark(self, marker: str, fill: str, size: float, x: Any = (), y: Any = ()) -> Line2D:
        line = Line2D(np.ravel(x), np.ravel(y), linestyle="", marker=marker, clip_on=False)
        line.set(markerfacecolor=fill, markeredgecolor="black", markersize=size)
        return self._axes.add_line(line)

    def show(self, step: int) -> None:
        """The world after so many steps."""
        self._axes.set_title(f"step {step}")
        self._lines.set_segments(list(self._segments[:step].reshape(-1, 2, 2)))
        for line, site in zip(self._sites, self._sketch.sites, strict=True):
            line.set_markerfacecolor(DONE if site.done_at and site.done_at <= step else OPEN)
        for line, agents in self._agents:
            line.set_data(*self._sketch.paths[step, agents].T)

    def frames(self, stride: int) -> Iterator[Array]:
        """Images [height, width, 3] of every `stride`th step, and of the last."""
        canvas, last = FigureCanvasAgg(self.figure), len(self._segments)
        canvas.draw()
        self.figure.set_layout_engine("none")  # laid out once, it neither jitters nor costs time
        for step in [*range(0, last, stride), last]:
            self.show(step)
            canvas.draw()
            yield np.array(canvas.buffer_rgba())[..., :3]
