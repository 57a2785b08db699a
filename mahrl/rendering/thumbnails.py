"""Small pictures for the dashboard. Pillow draws one in the time that matplotlib takes to start."""

from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mahrl.core.arrays import Array
from mahrl.core.sketch import Sketch
from mahrl.core.spec import Spec
from mahrl.rendering.strokes import Strokes

WIDTH, HEIGHT = 350, 204  # of TensorBoard's cards, which spoil text that they have to shrink
MARGIN, LINE, NAMES, LETTERS = 6, 14, 70, 10  # pixels
MOST_AGENTS = 24  # in a timeline


def _canvas(height: int, names: list[str]) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    image = Image.new("RGB", (WIDTH, height), "white")
    pen, text = ImageDraw.Draw(image), "".join(names)
    if not text.isascii():  # Pillow's own font has little more
        from mahrl.rendering.fonts import font_files

        pen.font = ImageFont.truetype(font_files(text)[:2][-1], LETTERS)
    return image, pen


def _legend(pen: ImageDraw.ImageDraw, strokes: Strokes, left: int, top: int, columns: int) -> None:
    for i, (label, colour) in enumerate(zip(strokes.labels, strokes.colours, strict=True)):
        x, y = left + i % columns * WIDTH // columns, top + i // columns * LINE
        pen.rectangle((x, y, x + 8, y + 8), colour)
        pen.text((x + 12, y - 2), label.replace("\n", " "), "black")


def paths(sketch: Sketch, strokes: Strokes) -> Array:
    """[height, width, 3] A site is named by its type, and filled if it was completed."""
    scale = (HEIGHT - 2 * MARGIN) / max(sketch.extent)
    width, height = (round(scale * each) + 2 * MARGIN for each in sketch.extent)
    image, pen = _canvas(HEIGHT, [*strokes.labels, *(site.kind for site in sketch.sites)])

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
    _legend(pen, strokes, width + MARGIN, MARGIN, columns=1)
    return np.asarray(image)


def timeline(spec: Spec, strokes: Strokes) -> Array:
    """[height, width, 3] A row for each agent, with time running to the right."""
    agents, steps, right = spec.agents[:MOST_AGENTS], len(strokes.numbers), WIDTH - MARGIN
    bottom = LINE * (len(agents) + 1) + MARGIN
    image, pen = _canvas(bottom + LINE * -(-len(strokes.labels) // 2), [*strokes.labels, *agents])
    _legend(pen, strokes, MARGIN, bottom, columns=2)
    for row, agent in enumerate(agents):
        top = MARGIN + LINE * row
        pen.text((MARGIN, top - 2), agent.replace("\n", " ")[:11], "black")
        for step in np.flatnonzero(np.diff(strokes.numbers[:, row], prepend=-1)).tolist():
            colour = strokes.colours[strokes.numbers[step, row]]
            left = NAMES + (right - NAMES) * step // steps
            pen.rectangle((left, top, right, top + LINE - 4), colour)
    pen.text((NAMES, MARGIN + LINE * len(agents) - 2), f"{steps} steps", "black")
    return np.asarray(image)


def captioned(
    frames: Iterator[Array], spec: Spec, strokes: Strokes, stride: int
) -> Iterator[Array]:
    """Pictures of every `stride`th step, each with the agents' skills written under it."""
    agents = spec.agents[:MOST_AGENTS]
    for number, frame in enumerate(frames):
        image, pen = _canvas(LINE * len(agents) + 2 * MARGIN, [*strokes.labels, *agents])
        following = strokes.numbers[min(number * stride, len(strokes.numbers) - 1)]
        for row, (agent, skill) in enumerate(zip(agents, following, strict=False)):
            text = f"{agent}: {strokes.labels[skill]}".replace("\n", " ")
            pen.text((MARGIN, MARGIN + LINE * row), text, strokes.colours[skill])
        whole = Image.new("RGB", (max(frame.shape[1], WIDTH), len(frame) + image.height), "white")
        whole.paste(Image.fromarray(frame))
        whole.paste(image, (0, len(frame)))
        yield np.asarray(whole)
