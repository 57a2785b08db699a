"""Small pictures for the dashboard. Pillow draws one in the time that matplotlib takes to start."""

import numpy as np
from PIL import Image, ImageDraw

from mahrl.arrays import Array
from mahrl.pictures.strokes import Strokes
from mahrl.sketch import Sketch
from mahrl.spec import Spec

SIDE, MARGIN, LINE, LEGEND = 280, 8, 14, 130  # pixels
MOST_AGENTS = 24  # in a timeline


def _canvas(width: int, height: int, strokes: Strokes) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    """With a legend to the right of that size."""
    listed = list(zip(strokes.labels, strokes.colours, strict=True))[:MOST_AGENTS]
    image = Image.new("P", (width + LEGEND, max(height, LINE * len(listed) + MARGIN)), (255,) * 3)
    pen = ImageDraw.Draw(image)
    for i, (label, colour) in enumerate(listed):
        top = MARGIN + LINE * i
        pen.rectangle((width, top, width + 8, top + 8), colour)
        pen.text((width + 12, top - 2), label.replace("\n", " "), "black")
    return image, pen


def paths(sketch: Sketch, strokes: Strokes) -> Array:
    """[height, width, 3] A site is named by its type, and filled if it was completed."""
    scale = SIDE / max(sketch.extent)
    width, height = (round(scale * each) + 2 * MARGIN for each in sketch.extent)
    image, pen = _canvas(width, height, strokes)

    def pixels(points: object) -> Array:
        return np.asarray(np.array(points) * [scale, -scale] + [MARGIN, height - MARGIN])

    pen.rectangle((MARGIN, MARGIN, width - MARGIN, height - MARGIN), outline="gray")
    for site in sketch.sites:
        (x, y), radius = pixels([site.x, site.y]), scale * site.radius
        fill = "gainsboro" if site.done_at else None
        pen.ellipse((x - radius, y - radius, x + radius, y + radius), fill, "gray")
    points = pixels(sketch.paths).tolist()
    for (step, agent), number in np.ndenumerate(strokes.numbers):
        pen.line([*points[step][agent], *points[step + 1][agent]], strokes.colours[number], 2)
    for site in sketch.sites:
        pen.text(tuple(pixels([site.x, site.y]) - (3, 6)), site.kind.replace("\n", " "), "black")
    return np.asarray(image.convert("RGB"))


def timeline(spec: Spec, strokes: Strokes) -> Array:
    """[height, width, 3] A row for each agent, with time running to the right."""
    agents, steps, names = spec.agents[:MOST_AGENTS], len(strokes.numbers), 70
    image, pen = _canvas(names + SIDE + MARGIN, LINE * (len(agents) + 1) + MARGIN, strokes)
    for row, agent in enumerate(agents):
        top = MARGIN + LINE * row
        pen.text((2, top - 2), agent.replace("\n", " ")[:11], "black")
        for step in np.flatnonzero(np.diff(strokes.numbers[:, row], prepend=-1)).tolist():
            colour = strokes.colours[strokes.numbers[step, row]]
            pen.rectangle((names + SIDE * step // steps, top, names + SIDE, top + LINE - 4), colour)
    pen.text((names, MARGIN + LINE * len(agents) - 2), f"{steps} steps", "black")
    return np.asarray(image.convert("RGB"))
