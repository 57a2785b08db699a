"""A sketch as a figure: paths coloured by skill, sites by type and status, and a legend."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle

from mahrl.arrays import Array
from mahrl.pictures.strokes import Strokes
from mahrl.sketch import Sketch
from mahrl.spec import Spec

SITE_MARKERS, AGENT_MARKERS = "sDphP8X", "^v<>d"
MOST_IN_LEGEND = 24


class Plot:
    """Make and use it under `STYLE`."""

    def __init__(self, spec: Spec, sketch: Sketch, strokes: Strokes) -> None:
        self._sketch, (width, height) = sketch, sketch.extent
        self.figure = Figure((6.2, 0.7 + 3.9 * min(height / width, 1.4)), layout="constrained")
        self._axes = axes = self.figure.subplots()
        axes.set(xlim=(0, width), ylim=(0, height), aspect="equal", xlabel="x", ylabel="y")
        axes.spines[:].set_visible(True)
        self._segments = np.stack([sketch.paths[:-1], sketch.paths[1:]], axis=2)
        colours = np.array(strokes.colours)[strokes.numbers].ravel()
        self._lines = LineCollection([], colors=colours.tolist(), linewidths=1.5, capstyle="round")
        axes.add_collection(self._lines)
        legend = [
            (Line2D([], [], color=colour), label)
            for colour, label in zip(strokes.colours, strokes.labels, strict=True)
        ][:MOST_IN_LEGEND]

        def mark(
            marker: str, x: Any = (), y: Any = (), fill: str = "white", size: float = 7
        ) -> Line2D:
            style: dict[str, Any] = {
                "markerfacecolor": fill,
                "markeredgecolor": "black",
                "markersize": size,
            }
            line = Line2D(
                np.ravel(x), np.ravel(y), linestyle="", marker=marker, clip_on=False, **style
            )
            return axes.add_line(line)

        kinds, self._sites = list(dict.fromkeys(site.kind for site in sketch.sites)), []
        for site in sketch.sites:
            axes.add_patch(Circle((site.x, site.y), site.radius, color="black", alpha=0.06, lw=0))
            self._sites.append(
                mark(
                    SITE_MARKERS[kinds.index(site.kind) % len(SITE_MARKERS)], site.x, site.y, size=9
                )
            )
        legend += [
            (mark(SITE_MARKERS[i % len(SITE_MARKERS)]), kind) for i, kind in enumerate(kinds)
        ]
        if any(site.done_at is not None for site in sketch.sites):
            legend.append((mark("s", fill="0.35"), "complete"))
        legend.append((mark("o", sketch.paths[0, :, 0], sketch.paths[0, :, 1], size=3.5), "start"))
        self._agents = []
        for i, kind in enumerate(dict.fromkeys(spec.kinds)):
            line = mark(AGENT_MARKERS[i % len(AGENT_MARKERS)], fill="black", size=5)
            self._agents.append((line, np.array(spec.kinds) == kind))
            legend.append((line, kind))
        self.figure.legend(*zip(*legend, strict=True), loc="outside right center", frameon=False)
        self.show(len(self._segments))

    def show(self, step: int) -> None:
        """The world after so many steps."""
        self._axes.set_title(f"step {step}")
        self._lines.set_segments(list(self._segments[:step].reshape(-1, 2, 2)))
        for line, site in zip(self._sites, self._sketch.sites, strict=True):
            line.set_markerfacecolor("0.35" if site.done_at and site.done_at <= step else "white")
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
